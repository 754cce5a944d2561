"""A scorer for LensKit's pipelines."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from lenskit.data import Dataset, ItemList, QueryInput, RecQuery
from lenskit.pipeline import Component
from lenskit.training import Trainable, TrainingOptions

from . import Model, train


@dataclass
class MGCFConfig:
    options: dict[str, Any] = field(default_factory=dict)
    """Keywords of `mgcf_engine.train`."""


class MGCFScorer(Component[ItemList], Trainable):
    """Gives the full score of each item, and NaN for one that the model does not know."""

    config: MGCFConfig
    model: Model | None = None

    def is_trained(self) -> bool:
        return self.model is not None

    def train(self, data: Dataset, options: TrainingOptions | None = None) -> None:
        options = options or TrainingOptions()
        if self.is_trained() and not options.retrain:
            return
        log = data.interaction_table(format="pandas")
        columns = {"user_num": "user", "item_num": "item", "timestamp": "timestamp"}
        seed = int(options.random_generator().integers(2**31))
        keywords: dict[str, Any] = {"final": True, "progress": False, "seed": seed} | self.config.options
        self.model = train(log.filter(list(columns)).rename(columns=columns), **keywords)
        self.users, self.items = data.users, data.items

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        if self.model is None:
            raise ValueError("the scorer is not trained")
        query, model = RecQuery.create(query), self.model
        user = None if query.user_id is None else self.users.number(query.user_id, missing=None)
        history = (
            [] if query.query_items is None else query.query_items.numbers(vocabulary=self.items, missing="negative")
        )
        history = np.intersect1d(history, model.item_ids)
        asked: dict[str, Any] = {"k": len(self.items), "exclude": "none"}
        if user is None and len(history):
            lists = model.recommend(history=history, **asked)
        else:
            lists = model.recommend(-1 if user is None else user, fallback=True, **asked)
        # The last place stays NaN, for the number -1 of an unknown item. A fallback has ranks, and no scores.
        scores = np.full(len(self.items) + 1, np.nan, np.float32)
        scores[lists["item"]] = np.where(np.isnan(lists["score"]), 1 / lists["rank"], lists["score"])
        return ItemList(items, scores=scores[items.numbers(vocabulary=self.items, missing="negative")])
