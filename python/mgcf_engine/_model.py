"""A trained model."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from . import _arrow, _native
from ._options import Callback, Conditions, ReadOptions, conditions, count, id_text, ids, keywords, several, watch
from ._tables import Lists

if TYPE_CHECKING:
    from typing_extensions import Unpack

StrPath = str | os.PathLike[str]
Server = TypeVar("Server")
_UNFILTERED = (None, (), ())
_SERVERS = 4


class _State:
    """One version of a model, and what has been worked out from it."""

    def __init__(self, native: _native.Model) -> None:
        self.native = native
        self.servers: dict[object, Any] = {}

    @cached_property
    def users(self) -> Any:
        return _typed(*self.native.ids(True))

    @cached_property
    def items(self) -> Any:
        return _typed(*self.native.ids(False))

    def server(self, kind: Callable[..., Server], *key: object) -> Server:
        """The last few recommenders are kept, since making one costs more than a list."""
        server: Server | None = self.servers.get(key)
        if server is None:
            server = kind(self.native, *key)
            self.servers = dict([*self.servers.items(), (key, server)][-_SERVERS:])
        return server

    def for_users(self, subjects: list[str]) -> tuple[Any, Any]:
        return _like(self.users, subjects), self.items

    def for_items(self, subjects: list[str]) -> tuple[Any, Any]:
        return _like(self.items, subjects), self.items

    def among_users(self, subjects: list[str]) -> tuple[Any, Any]:
        return _like(self.users, subjects), self.users


def _typed(texts: list[str], are_integers: bool) -> Any:
    values = np.array(texts, object)
    if are_integers:
        values = np.array(list(map(int, texts)), object)
        values = values.astype(np.int64) if values.max(initial=0) < 2**63 else values
    values.flags.writeable = False
    return values


def _like(known: Any, texts: list[str]) -> Any:
    """Ids in the type of the `known` ones, if they can all have it."""
    are_integers = not isinstance(known[0], str) and all(
        it.removeprefix("-").isdecimal() and str(int(it)) == it for it in texts
    )
    return np.array([None], object) if texts == [""] else _typed(texts, are_integers)


def _filter(only: object, only_where: Conditions | None, except_: object) -> tuple[Any, Any, Any]:
    if only is None and only_where is None and except_ is None:
        return _UNFILTERED
    return (
        None if only is None else ids("only", only),
        tuple(conditions("only_where", only_where)),
        ids("except_", except_),
    )


def _device(device: str, queries: int) -> tuple[str, int]:
    if not isinstance(device, str):
        raise TypeError(f"device must be a string, not {type(device).__name__}")
    return device, queries


class Model:
    """What `train` and `load` give. It pickles, serves many threads at once, and works in forked processes."""

    def __init__(self, native: _native.Model) -> None:
        self._state = _State(native)

    def recommend(
        self,
        users: Any = None,
        k: int = 20,
        *,
        history: Any = None,
        histories: Any = None,
        exclude: str | None = None,
        only: Any = None,
        only_where: Conditions | None = None,
        except_: Any = None,
        explain: int = 0,
        fallback: bool = False,
        device: str = "auto",
    ) -> Lists:
        """The best `k` items for one user, for several, or by default for all.

        Args:
            users: Ids. An unknown one is a `KeyError`, unless `fallback` gives it what trends.
            history: In their place, the items of one person whom the model need not know.
            histories: In their place, a log. For a user of the model, its rows add to what the model has.
            exclude: Which of a user's own items to leave out: "known", "train" or "none". The default is "known",
                or "none" for a model with `repeats`.
            only: No items but these. `except_` is the opposite.
            only_where: No items but those with these values in the catalogue, such as `{"genre": "Comedy"}`.
            explain: How many items of the history to name as the reasons for each recommendation; `True` is 3.
        """
        asked = (users is not None) + (history is not None) + (histories is not None)
        if asked > 1:
            raise TypeError("give only one of users, history and histories")
        if exclude is not None and not isinstance(exclude, str):
            raise TypeError(f"exclude must be a string, not {type(exclude).__name__}; to leave items out, use except_")
        state, k, reasons = self._state, count("k", k), 3 if explain is True else count("explain", explain, 0, 1000)
        where = _device(device, 1 if asked else len(state.users))
        server = state.server(_native.Recommender, _filter(only, only_where, except_), exclude, reasons, where)
        if history is not None:
            arrays = server.history(ids("history", history), k)
        elif histories is not None:
            arrays = server.histories(_arrow.rows("histories", histories), k)
        else:
            arrays = server.users(ids("users", users) if asked else None, k, bool(fallback))
        return Lists(arrays, ("user", "item"), reasons, state.for_users)

    def explain(self, users: Any = None, k: int = 20, *, reasons: int = 3, **others: Any) -> Lists:
        """As `recommend`, with the items of the history that add most to each score."""
        return self.recommend(users, k, explain=count("reasons", reasons), **others)

    def similar(
        self,
        items: Any = None,
        k: int = 20,
        *,
        only: Any = None,
        only_where: Conditions | None = None,
        except_: Any = None,
        device: str = "auto",
    ) -> Lists:
        """The `k` items nearest by cosine to one item, to several, or by default to each. Filters are `recommend`'s."""
        state = self._state
        where = _device(device, len(state.items) if items is None else 1)
        server = state.server(_native.Similar, _filter(only, only_where, except_), False, where)
        arrays = server.to(None if items is None else ids("items", items), count("k", k))
        return Lists(arrays, ("item", "similar"), 0, state.for_items)

    def similar_users(self, users: Any = None, k: int = 20, *, only: Any = None) -> Lists:
        """The same for users."""
        state = self._state
        server = state.server(_native.Similar, _filter(only, None, None), True, ("auto", 1))
        arrays = server.to(None if users is None else ids("users", users), count("k", k))
        return Lists(arrays, ("user", "similar"), 0, state.among_users)

    def evaluate(
        self, data: Any = None, k: int | Sequence[int] | None = None, **options: Unpack[ReadOptions]
    ) -> dict[str, Any]:
        """The scores on a later log, or else on the run's own test pairs, as `evaluate --json` prints them."""
        rows, lengths = _arrow.optional("data", data), [count("k", one) for one in several(k)]
        groups = ("hardware",) if rows is None else ("read", "hardware")
        return dict(json.loads(self._state.native.evaluate(rows, lengths, keywords(options, *groups))))

    def update(
        self,
        data: Any,
        *,
        items: Any = None,
        remove_users: Any = None,
        progress: bool | None = None,
        callback: Callback | None = None,
        **options: Unpack[ReadOptions],
    ) -> Model:
        """Adds new rows and trains briefly, in place, and returns the model.

        Other threads are served by the old model until the new one is whole, and an error leaves the old one.
        `items` is a new catalogue. Each keyword for reading replaces the model's own, from now on.
        """
        changes = _arrow.rows("data", data), _arrow.optional("items", items), ids("remove_users", remove_users)
        self._state = _State(
            self._state.native.update(changes, keywords(options, "read", "hardware"), watch(progress, callback))
        )
        return self

    def save(self, path: StrPath) -> None:
        """Writes a run's folder, or one file if `path` ends in .safetensors. A model there is replaced atomically."""
        self._state.native.save(path, Path(path).suffix == ".safetensors")

    def export(self, folder: StrPath, *, overwrite: bool = False) -> list[Path]:
        """Writes the embeddings as .npy files with their ids, and returns the paths."""
        return self._state.native.export(folder, overwrite)

    def title(self, item: object) -> str | None:
        """An item's title in the catalogue."""
        return self._state.native.title(id_text("item", item))

    @property
    def summary(self) -> dict[str, Any] | None:
        """The run's `summary.json`; `None` for a model that was loaded from its file alone."""
        text = self._state.native.summary()
        return None if text is None else dict(json.loads(text))

    @property
    def user_ids(self) -> Any:
        """The users, in the order of `user_embeddings`."""
        return self._state.users

    @property
    def item_ids(self) -> Any:
        """The items, in the order of `item_embeddings`."""
        return self._state.items

    @property
    def user_embeddings(self) -> Any:
        """A float32 row for each user. With a second stage, dot products are only a part of the score."""
        state = self._state
        return np.frombuffer(state.native.embeddings(True), np.float32).reshape(len(state.users), -1).copy()

    @property
    def item_embeddings(self) -> Any:
        """A float32 row for each item."""
        state = self._state
        return np.frombuffer(state.native.embeddings(False), np.float32).reshape(len(state.items), -1).copy()

    def __reduce__(self) -> tuple[Any, ...]:
        native = self._state.native
        return _from_bytes, (native.to_bytes(), native.summary())

    def __repr__(self) -> str:
        return f"<mgcf_engine.Model of {len(self.user_ids):,} users and {len(self.item_ids):,} items>"

    def _repr_html_(self) -> str | None:
        import html

        page = self._state.native.report()
        return (
            page and f'<iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:40em;border:0"></iframe>'
        )


def _from_bytes(data: bytes, summary: str | None = None) -> Model:
    return Model(_native.Model.from_bytes(data, summary))


def load(path: StrPath) -> Model:
    """Opens a run's folder or a model file, whether Python or the command wrote it."""
    return Model(_native.Model.load(path))
