"""Runs and studies."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _arrow, _native
from ._model import Model, StrPath
from ._options import SETTINGS, Callback, HardwareOptions, TrainOptions, count, keywords, several, text, watch
from ._tables import Results

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ALL = ("model", "data", "read", "hardware")


def _data(data: Any, valid: Any, test: Any, items: Any) -> tuple[Any, Any, Any, Any]:
    return (
        _arrow.rows("data", data),
        _arrow.optional("valid", valid),
        _arrow.optional("test", test),
        _arrow.optional("items", items),
    )


def train(
    data: Any,
    *,
    valid: Any = None,
    test: Any = None,
    items: Any = None,
    final: bool = False,
    init: Model | StrPath | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    progress: bool | None = None,
    callback: Callback | None = None,
    **options: Unpack[TrainOptions],
) -> Model:
    """Trains a model, stopping on validation, and scores it on test.

    Args:
        data: A pandas, Polars or Arrow table, a dict of columns, a SciPy matrix of users by items, or a path.
        valid: Validation pairs in any of those forms; `data` is then the training part. So for `test`.
        items: A catalogue: item ids, perhaps titles, and any columns of categories, tags or text.
        final: Train the model to serve, on everything.
        init: An earlier model to start from.
        out: A folder for checkpoints, the model and its report. Only `overwrite` replaces a run there.
        progress: Whether to show progress; by default on a terminal and in a notebook.
        callback: Is given each epoch as a dict. What it raises stops the run, and is raised here.
    """
    settings, earlier = keywords(options, *_ALL), init._state.native if isinstance(init, Model) else init
    given = _data(data, valid, test, items)
    return Model(_native.train(given, settings, (final, overwrite), earlier, out, watch(progress, callback)))


train.__doc__ = (train.__doc__ or "").rstrip() + "".join(f"\n        {key}: {it[2]}" for key, it in SETTINGS.items())


def resume(
    run: StrPath, *, progress: bool | None = None, callback: Callback | None = None, **options: Unpack[HardwareOptions]
) -> Model:
    """Goes on with a run on files that was stopped, and ends with the model of an unbroken one."""
    return Model(_native.resume(run, keywords(options, "hardware"), watch(progress, callback)))


def _study(out: StrPath | None, run: Callable[[StrPath], str]) -> Results:
    with tempfile.TemporaryDirectory() as scratch:
        return Results(json.loads(run(out or scratch)))


def _counts(seeds: int, at: Sequence[int]) -> tuple[int, list[int]]:
    return count("seeds", seeds), [count("at", it) for it in several(at)]


def compare(
    data: Any,
    models: Sequence[str],
    *,
    seeds: int = 3,
    settings_from: StrPath | Sequence[StrPath] = (),
    lists: Mapping[str, Any] | None = None,
    at: Sequence[int] = (),
    valid: Any = None,
    test: Any = None,
    items: Any = None,
    out: StrPath | None = None,
    progress: bool | None = None,
    **options: Unpack[TrainOptions],
) -> Results:
    """Trains several models over several seeds on one split. The keywords are those of `train`.

    A model can have its own flags and name, as in `"mgcf:preset=best:name=Ours"`. `lists` adds rows from elsewhere: by
    name, a table or path with the columns user, item, and rank or score. The test is scored at `k` and each of `at`.
    With `out`, the runs and tables are kept there, and the same call goes on where it was stopped. `settings_from`
    names the folders of sweeps, whose chosen settings their models then take.
    """
    if not isinstance(lists, Mapping | None):
        raise TypeError(f"lists must be a dict, not {type(lists).__name__}")
    others = [(text("lists", name), _arrow.rows("lists", table)) for name, table in (lists or {}).items()]
    rows = [text("models", it) for it in several(models)], several(settings_from), others
    settings, given, counts = keywords(options, *_ALL), _data(data, valid, test, items), _counts(seeds, at)
    return _study(out, lambda folder: _native.compare(given, settings, rows, counts, folder, watch(progress, None)))


def sweep(
    data: Any,
    grid: Mapping[str, Iterable[object]],
    *,
    seeds: int = 1,
    at: Sequence[int] = (),
    valid: Any = None,
    test: Any = None,
    items: Any = None,
    out: StrPath | None = None,
    progress: bool | None = None,
    **options: Unpack[TrainOptions],
) -> Results:
    """Trains every combination of a grid, such as `{"layers": [1, 2, 3]}`, and chooses on validation."""
    if not isinstance(grid, Mapping):
        raise TypeError(f"grid must be a dict, not {type(grid).__name__}")
    axes = [(name.removesuffix("_"), [text(name, it) for it in several(values)]) for name, values in grid.items()]
    settings, given, counts = keywords(options, *_ALL), _data(data, valid, test, items), _counts(seeds, at)
    return _study(out, lambda folder: _native.sweep(given, settings, axes, counts, folder, watch(progress, None)))
