"""A stand-in for the models of `implicit`. Users and items are the rows and columns of a matrix."""

from __future__ import annotations

import json
import os
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from . import Lists, Model, train
from ._model import _from_bytes

try:
    from implicit.utils import ParameterWarning
except ImportError:
    ParameterWarning = UserWarning

LOWEST = np.finfo(np.float32).min
Ranked = tuple[Any, Any]


class MGCF:
    """Takes `factors`, `random_state` and the keywords of `mgcf_engine.train`, and serves the full score.

    After `fit`, `model` is the `mgcf_engine.Model`.
    """

    def __init__(self, factors: int | None = None, random_state: Any = None, **options: Any) -> None:
        if hasattr(random_state, "bytes"):
            random_state = int.from_bytes(random_state.bytes(4), "little")
        given = {"dim": factors, "seed": random_state}
        self.options = (
            {"final": True} | {name: int(value) for name, value in given.items() if value is not None} | options
        )
        self.model: Model | None = None
        self._pairs: Any = None

    def fit(self, user_items: Any, show_progress: bool = True, callback: Callable[..., object] | None = None) -> None:
        """Trains on a users x items matrix, whose values are weights. `callback` gets an epoch, its time and loss."""
        if getattr(user_items, "format", None) != "csr":
            warnings.warn(f"Method expects CSR input, and was passed {type(user_items).__name__}", ParameterWarning, 2)
        pairs, began = scipy.sparse.csr_matrix(user_items), time.perf_counter()

        def report(epoch: dict[str, Any]) -> None:
            if callback:
                callback(epoch["epoch"] - 1, time.perf_counter() - began, epoch["loss"])

        options: dict[str, Any] = {"weight_column": "rating"} | self.options
        self.model = train(pairs, progress=None if show_progress else False, callback=report, **options)
        self._pairs = _pattern(pairs)

    def recommend(
        self,
        userid: Any,
        user_items: Any,
        N: int = 10,
        filter_already_liked_items: bool = True,
        filter_items: Any = None,
        recalculate_user: bool = False,
        items: Any = None,
    ) -> Ranked:
        """The ids and scores of the best `N` items, for one user or a batch. Short lists end in -1."""
        model, users = self._fitted(), np.atleast_1d(np.asarray(userid))
        allowed = self._allowed(items, filter_items, 1)
        N, liked = min(N, len(allowed)) if items is not None else N, self._pairs[:0]
        if filter_already_liked_items or recalculate_user:
            if getattr(user_items, "format", None) != "csr":
                raise ValueError("user_items needs to be a CSR sparse matrix")
            if user_items.shape[0] != len(users):
                raise ValueError("user_items must contain 1 row for every user in userids")
            liked = _pattern(user_items)
        own = np.split(liked.indices, liked.indptr[1:-1]) if liked.shape[0] else [liked.indices] * len(users)
        if recalculate_user:
            users = np.array([self._user_with(row) for row in own])
        else:
            self._check(users, 0)
        only = None if allowed is None else np.intersect1d(allowed, model.item_ids)
        as_trained = (
            filter_already_liked_items
            and users.min(initial=0) >= 0
            and liked.shape[1] == self._pairs.shape[1]
            and (liked != self._pairs[users]).nnz == 0
        )
        asked: dict[str, Any] = {"only": only, "exclude": "known" if as_trained else "none"}
        asked["k"] = N + (0 if as_trained or not filter_already_liked_items else max(map(len, own), default=0))
        ranked = [(np.empty(0, np.int64), np.empty(0))] * len(users)
        if only is None or len(only):
            ranked = _split(model.recommend(users, fallback=True, **asked), "item")
            for row in np.flatnonzero(users < 0):
                if np.isin(own[row], model.item_ids).any():
                    [ranked[row]] = _split(model.recommend(history=own[row], **asked), "item")
        if filter_already_liked_items and not as_trained:
            kept = [~np.isin(found, row) for (found, _), row in zip(ranked, own, strict=True)]
            ranked = [(found[keep], scores[keep]) for (found, scores), keep in zip(ranked, kept, strict=True)]
        return _padded(ranked, N, None if items is None else allowed, np.ndim(userid) == 0)

    def similar_items(
        self,
        itemid: Any,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: Any = None,
        filter_items: Any = None,
        items: Any = None,
    ) -> Ranked:
        """The `N` nearest items by cosine, with the item itself first."""
        if recalculate_item:
            raise NotImplementedError("recalculate_item is not supported")
        return self._similar(self._fitted().similar, self._fitted().item_ids, itemid, N, items, filter_items, 1)

    def similar_users(self, userid: Any, N: int = 10, filter_users: Any = None, users: Any = None) -> Ranked:
        """The same for users."""
        return self._similar(self._fitted().similar_users, self._fitted().user_ids, userid, N, users, filter_users, 0)

    @property
    def user_factors(self) -> Any:
        """The users' embeddings, by row. Their dot products are only a part of the score."""
        return self.model and self._by_number(self.model.user_ids, self.model.user_embeddings, 0)

    @property
    def item_factors(self) -> Any:
        """The items' embeddings."""
        return self.model and self._by_number(self.model.item_ids, self.model.item_embeddings, 1)

    def save(self, fileobj_or_path: Any) -> None:
        """Writes an .npz file, whether it is fitted or not."""
        arrays = {"options": np.array(json.dumps(self.options))}
        if self.model:
            model = np.frombuffer(self.model._state.native.to_bytes(), np.uint8)
            arrays |= {
                "model": model,
                "indptr": self._pairs.indptr,
                "indices": self._pairs.indices,
                "shape": self._pairs.shape,
            }
        np.savez(fileobj_or_path, **arrays)

    @classmethod
    def load(cls, fileobj_or_path: Any) -> MGCF:
        """Reads what `save` wrote."""
        if isinstance(fileobj_or_path, str | os.PathLike):
            fileobj_or_path = os.fsdecode(fileobj_or_path).removesuffix(".npz") + ".npz"
        with np.load(fileobj_or_path, allow_pickle=False) as file:
            loaded = cls(**json.loads(str(file["options"])))
            if "model" in file:
                parts = np.ones(len(file["indices"]), bool), file["indices"], file["indptr"]
                loaded.model, loaded._pairs = (
                    _from_bytes(file["model"].tobytes()),
                    scipy.sparse.csr_matrix(parts, tuple(file["shape"])),
                )
        return loaded

    def _fitted(self) -> Model:
        if self.model is None:
            raise ValueError("the model is not fitted")
        return self.model

    def _by_number(self, ids: Any, embeddings: Any, axis: int) -> Any:
        rows = np.zeros((self._pairs.shape[axis], embeddings.shape[1]), np.float32)
        rows[ids] = embeddings
        return rows

    def _check(self, numbers: Any, axis: int) -> None:
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < self._pairs.shape[axis]:
            raise IndexError(f"some {('user', 'item')[axis]} ids are not in the model")

    def _allowed(self, subset: Any, barred: Any, axis: int) -> Any:
        if subset is None:
            return None if barred is None else np.setdiff1d(np.arange(self._pairs.shape[axis]), barred)
        if barred is not None:
            raise ValueError("a subset and a filter cannot both be given")
        self._check(np.asarray(subset), axis)
        return np.unique(subset)

    def _user_with(self, items: Any) -> int:
        """A trained user who has exactly these items, and so needs no recalculating; otherwise -1."""
        pairs = self._pairs
        alike = np.flatnonzero(np.diff(pairs.indptr) == len(items))
        same = (pairs.indices[pairs.indptr[alike, None] + np.arange(len(items))] == items).all(1)
        return int(alike[same][0]) if same.any() else -1

    def _similar(
        self, nearest: Callable[..., Lists], known: Any, given: Any, N: int, subset: Any, barred: Any, axis: int
    ) -> Ranked:
        numbers, allowed = np.atleast_1d(np.asarray(given)), self._allowed(subset, barred, axis)
        self._check(numbers, axis)
        only = None if allowed is None else np.intersect1d(allowed, known)
        trained = np.isin(numbers, known) & (only is None or len(only) > 0)
        found = iter(_split(nearest(numbers[trained], N, only=only), "similar") if trained.any() else [])
        ranked = [next(found) if has else (np.empty(0, np.int64), np.empty(0)) for has in trained]
        for row, number in enumerate(numbers):
            if trained[row] and (allowed is None or number in allowed):
                ranked[row] = np.append(number, ranked[row][0]), np.append(1, ranked[row][1])
        return _padded(
            ranked,
            N if subset is None else min(N, len(allowed)),
            None if subset is None else allowed,
            np.ndim(given) == 0,
        )


def _pattern(matrix: Any) -> Any:
    pattern = scipy.sparse.csr_matrix(matrix.copy() != 0)
    pattern.sort_indices()
    return pattern


def _split(lists: Lists, column: str) -> list[Ranked]:
    ends = np.cumsum(lists.lengths)[:-1]
    pieces = zip(np.split(lists[column], ends), np.split(np.nan_to_num(lists["score"]), ends), strict=True)
    return list(pieces)[: len(lists.lengths)]


def _padded(ranked: list[Ranked], N: int, subset: Any, single: bool) -> Ranked:
    """Rows of `N`. What is left of a `subset` ranks last."""
    ids, scores = np.full((len(ranked), N), -1, np.int32), np.full((len(ranked), N), LOWEST, np.float32)
    for row, (found, values) in enumerate(ranked):
        found = (found if subset is None else np.append(found, np.setdiff1d(subset, found)))[:N]
        ids[row, : len(found)], scores[row, : len(values)] = found, values[:N]
    return (ids[0], scores[0]) if single else (ids, scores)
