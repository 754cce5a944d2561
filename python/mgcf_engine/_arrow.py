"""Tables of other libraries, as Arrow batches."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np

from . import _native

Column = tuple[str, str, bytes, bytes | None, list[str]]
KINDS = {"i": "int64", "u": "uint64", "b": "bool", "M": "datetime64[us]"}


def rows(name: str, data: Any) -> _native.Table | str:
    """A path, or a table in memory."""
    pandas, sparse = sys.modules.get("pandas"), sys.modules.get("scipy.sparse")
    if isinstance(data, str | os.PathLike):
        return os.fsdecode(data)
    if pandas and isinstance(data, pandas.DataFrame):
        if any(level is not None and level not in data.columns for level in data.index.names):
            data = data.reset_index(allow_duplicates=True)
        columns = [_of_series(str(label), series) for label, series in data.items()]
    elif sparse and sparse.issparse(data):
        matrix = sparse.csr_matrix(data, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        pairs = matrix.tocoo()
        values = {"user": pairs.row, "item": pairs.col, "rating": pairs.data.astype(np.float64)}
        columns = [column(label, array) for label, array in values.items()]
    elif isinstance(data, Mapping):
        columns = [column(str(label), np.asarray(values)) for label, values in data.items()]
    elif hasattr(data, "__arrow_c_stream__"):
        return _native.Table.from_stream(data.__arrow_c_stream__())
    else:
        kinds = "a path, a pandas, Polars or Arrow table, a dict of columns or a SciPy matrix"
        raise TypeError(f"{name} must be {kinds}, not {type(data).__name__}")
    if not columns:
        raise ValueError(f"{name} has no columns")
    return _native.Table(columns)


def optional(name: str, data: Any) -> _native.Table | str | None:
    return None if data is None else rows(name, data)


def column(name: str, values: Any, gaps: Any = None) -> Column:
    """A NumPy array, with where it has gaps."""
    if values.ndim != 1:
        raise ValueError(f"column {name!r} must have one value a row")
    letter = values.dtype.kind
    kind = ("float32" if values.itemsize <= 4 else "float64") if letter == "f" else KINDS.get(letter)
    if letter == "M":
        gaps = np.isnat(values)
    if kind is None:
        cells = values.tolist()
        gaps = np.array([cell is None for cell in cells], bool)
        if not gaps.all() and all(cell is None or type(cell) is int and abs(cell) < 2**63 for cell in cells):
            return column(name, np.where(gaps, 0, values).astype(np.int64), gaps)
        return name, "text", np.arange(len(cells), dtype=np.uint32).tobytes(), _present(gaps), list(map(_cell, cells))
    return name, kind, values.astype(kind, copy=False).tobytes(), _present(gaps), []


def _present(gaps: Any) -> bytes | None:
    return bytes((~gaps).tobytes()) if gaps is not None and gaps.any() else None


def _cell(value: object) -> str:
    if isinstance(value, list | tuple | set | np.ndarray):
        return "|".join(map(_cell, sorted(value, key=str) if isinstance(value, set) else value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else repr(float(value))
    return value.isoformat() if isinstance(value, date) else str(value)


def _of_series(name: str, series: Any) -> Column:
    """A column of pandas, which needs no pyarrow."""
    dtype = series.dtype
    if dtype.kind == "M" and getattr(dtype, "tz", None):
        return column(name, series.dt.tz_convert(None).to_numpy())
    if isinstance(dtype, np.dtype) and dtype.kind in "iufbM":
        return column(name, series.to_numpy())
    try:
        codes, distinct = series.factorize()
    except (TypeError, NotImplementedError):
        codes, distinct = series.map(_cell).factorize()
    plain = sys.modules["pandas"].Series(distinct.tolist()).to_numpy()
    if plain.dtype.kind in "iufbM" and len(plain):
        return column(
            name,
            plain[codes] if plain.dtype.kind != "M" else np.where(codes < 0, np.datetime64("NaT"), plain[codes]),
            codes < 0,
        )
    return name, "codes", codes.astype(np.int32).tobytes(), _present(codes < 0), list(map(_cell, plain.tolist()))
