"""Keywords and ids, as the text that the library reads."""

from __future__ import annotations

import json
import keyword
import numbers
import operator
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, TypedDict

from . import _native

Conditions = Mapping[str, Any] | str | Sequence[str]
Callback = Callable[[dict[str, Any]], object]


class HardwareOptions(TypedDict, total=False):
    """Where to compute."""

    device: str
    threads: int


class ReadOptions(HardwareOptions, total=False):
    """How to read rows, and which to keep."""

    format: str
    header: str
    date_order: str
    user_column: str | int
    item_column: str | int
    rating_column: str | int
    time_column: str | int
    weight_column: str | int
    skip_missing: bool
    literal_ids: bool
    min_rating: float
    where: Conditions
    since: date | str | int
    until: date | str | int


class TrainOptions(ReadOptions, total=False):
    """The flags of `mgcf-engine train`."""

    min_user_count: int
    min_item_count: int
    max_user_count: int
    split_seed: int
    repeats: bool
    no_valid: bool
    noise: float
    split: str
    split_by: str
    valid_from: date | str | int
    test_from: date | str | int
    model: str
    preset: str
    draw: str
    negatives: str
    precision: str
    dim: int
    layers: int
    batch: int
    candidates: int
    window: int
    group: int
    neighbours: int
    hops: int
    epochs: int
    patience: int
    eval_every: int
    k: int
    seed: int
    lr: float
    decay: float
    epsilon: float
    l2: float
    rince_weight: float
    temperature: float
    q: float
    lambda_: float
    contrast_weight: float
    dropout: float
    clip: float
    blend: bool
    rerank: bool
    refit: bool
    forget: bool


SETTINGS = {
    name + "_" * keyword.iskeyword(name): (group, name, text, many) for group, name, text, many in _native.settings()
}


def text(name: str, value: object) -> str:
    """One value of a setting."""
    if hasattr(value, "dtype") and getattr(value, "ndim", 1) == 0:
        value = str(value) if value.dtype.kind == "M" else value.item()  # type: ignore[attr-defined]
    if isinstance(value, bool):
        return ("no", "yes")[value] if name == "header" else str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | numbers.Real):
        return str(value)
    raise TypeError(f"{name} cannot be a {type(value).__name__}")


def conditions(name: str, given: Conditions | None) -> list[str]:
    """`{"genre": ["Comedy", "Drama"]}` or `"genre=Comedy,Drama"`, as a list of the second."""
    if not isinstance(given, Mapping):
        return [text(name, one) for one in several(given)]
    return [f"{column}={','.join(text(name, one) for one in several(values))}" for column, values in given.items()]


def several(given: Any) -> list[Any]:
    """The values of a collection, or one value alone."""
    if hasattr(given, "tolist") or hasattr(given, "to_pylist"):
        given = given.tolist() if hasattr(given, "tolist") else given.to_pylist()
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return list(given)


def keywords(given: Mapping[str, Any], *groups: str) -> list[tuple[str, str]]:
    """Those that are not `None`. Each must belong to one of the `groups`."""
    pairs = []
    for key, value in given.items():
        if key not in SETTINGS or SETTINGS[key][0] not in groups:
            raise TypeError(f"unexpected keyword argument {key!r}")
        _, name, _, many = SETTINGS[key]
        if value is not None:
            pairs += [(name, one) for one in (conditions(key, value) if many else [text(key, value)])]
    return pairs


def id_text(name: str, value: object) -> str:
    """An id. As in a table, 17850.0 is the id 17850."""
    if isinstance(value, str | int | uuid.UUID) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(int(value)) if float(value).is_integer() else str(value)  # type: ignore[call-overload]
    if isinstance(value, bytes):
        return value.decode()
    raise TypeError(f"{name} must hold strings or integers, not {type(value).__name__}")


def ids(name: str, given: object) -> tuple[str, ...]:
    if hasattr(given, "columns") or isinstance(given, Mapping):
        raise TypeError(f"{name} must be ids, not a table; pass one of its columns")
    return tuple([id_text(name, value) for value in several(given)])


def count(name: str, value: Any, least: int = 1, most: int = sys.maxsize) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not least <= number <= most:
        raise ValueError(f"{name} must be at {f'least {least}' if number < least else f'most {most}'}, not {number}")
    return number


def watch(progress: bool | None, callback: Callback | None) -> tuple[bool, Callable[[str], object] | None]:
    if callback is not None and not callable(callback):
        raise TypeError("callback must be callable")
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return bool(progress), None if callback is None else lambda epoch: callback(json.loads(epoch))
