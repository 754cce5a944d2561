"""What calls give back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from . import _arrow, _native

_PAIR = np.dtype([("index", np.uint32), ("score", np.float32)])
_GAP = 2**32 - 1


class Table:
    """Named NumPy columns. `table["item"]` gives one, and any library that reads an Arrow stream takes them all."""

    def to_numpy(self) -> dict[str, Any]:
        """The columns by name."""
        raise NotImplementedError

    def __getitem__(self, name: str) -> Any:
        return self.to_numpy()[name]

    def __len__(self) -> int:
        return len(next(iter(self.to_numpy().values())))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        columns = self.to_numpy().items()
        gaps = {name: np.isnan(values) for name, values in columns if values.dtype.kind == "f"}
        return _native.Table([_arrow.column(name, values, gaps.get(name)) for name, values in columns]).stream()

    def to_pandas(self) -> Any:
        """The table as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.to_numpy())

    def to_polars(self) -> Any:
        """The table as a Polars DataFrame."""
        import polars

        return polars.DataFrame(self)

    def __repr__(self) -> str:
        columns = [
            [name, *(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in values[:20].tolist())]
            for name, values in self.to_numpy().items()
        ]
        padded = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns]
        return "\n".join([*map("  ".join, zip(*padded, strict=True)), f"[{len(self)} rows]"])


class Lists(Table):
    """A row for each item of each list: `user`, `rank`, `item` and `score`, or `item`, `rank`, `similar` and `score`.

    A fallback's scores are NaN. Explanations add `because_1`, `contribution_1` and so on, with gaps where unused.
    """

    def __init__(
        self,
        arrays: tuple[list[str], bytes, bytes],
        names: tuple[str, str],
        reasons: int,
        ids: Callable[[list[str]], tuple[Any, Any]],
    ) -> None:
        self._arrays, self._names, self._reasons, self._ids = arrays, names, reasons, ids

    @property
    def lengths(self) -> Any:
        """The rows of each list, in the order that they were asked for."""
        return np.frombuffer(self._arrays[1], np.uint32).astype(np.int64)

    @cached_property
    def _columns(self) -> dict[str, Any]:
        (subjects, listed), lengths = self._ids(self._arrays[0]), self.lengths
        rows = np.frombuffer(self._arrays[2], _PAIR).reshape(-1, 1 + self._reasons)
        columns = {
            self._names[0]: np.repeat(subjects, lengths),
            "rank": np.arange(1, len(rows) + 1) - np.repeat(np.cumsum(lengths) - lengths, lengths),
            self._names[1]: listed[rows["index"][:, 0]],
            "score": rows["score"][:, 0].copy(),
        }
        for n in range(1, 1 + self._reasons):
            gaps = rows["index"][:, n] == _GAP
            columns[f"because_{n}"] = np.where(gaps, None, listed[np.where(gaps, 0, rows["index"][:, n])])
            columns[f"contribution_{n}"] = rows["score"][:, n].copy()
        return columns

    def to_numpy(self) -> dict[str, Any]:
        return dict(self._columns)

    def __getstate__(self) -> dict[str, Any]:
        return {"_columns": self._columns, "_arrays": ([], self._arrays[1], b"")}


class Results(Table):
    """A row for each model of a comparison, or combination of a sweep, with the means and deviations over its seeds."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        self.record = record
        """All of `results.json`."""
        self.chosen: str | None = record["chosen"]
        """The name of the row that a sweep chose on validation."""

    def to_numpy(self) -> dict[str, Any]:
        rows = self.record["rows"]
        metrics = [f"{name}@{k}" for k in self.record["ks"] for name in ("recall", "ndcg")]
        columns = {"name": np.array([row["name"] for row in rows], object)}
        for part in ("valid", "test"):
            for metric in metrics:
                spreads = [(row["scores"] or {}).get(part, {}).get(metric, {}) for row in rows]
                for suffix, figure in (("", "mean"), ("_deviation", "deviation")) if any(spreads) else ():
                    columns[f"{part}_{metric}{suffix}"] = np.array([it.get(figure) for it in spreads], float)
        for figure in ("gain", "p") if self.record["kind"] == "compare" else ():
            columns |= {f"{figure}_{it}": np.array([row[figure].get(it) for row in rows], float) for it in metrics}
        columns["seconds"] = np.array([row["scores"] and row["scores"]["seconds"]["mean"] for row in rows], float)
        columns["error"] = np.array(
            [next(filter(None, (run["error"] for run in row["runs"])), None) for row in rows], object
        )
        return columns
