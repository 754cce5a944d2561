"""A model for RecTools."""

from __future__ import annotations

from typing import Any

import numpy as np
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models.base import ModelBase, ModelConfig

from . import Model, train


class MGCFModelConfig(ModelConfig):
    options: dict[str, Any] = {}


class MGCFModel(ModelBase[MGCFModelConfig]):
    """Takes the keywords of `mgcf_engine.train`, and serves the full score. The log's times and weights are used."""

    recommends_for_warm = False
    recommends_for_cold = False
    config_class = MGCFModelConfig
    model: Model

    def __init__(self, verbose: int = 0, **options: Any) -> None:
        super().__init__(verbose=verbose)
        self.options = options

    def _get_config(self) -> MGCFModelConfig:
        return MGCFModelConfig(cls=type(self), options=self.options, verbose=self.verbose)

    @classmethod
    def _from_config(cls, config: MGCFModelConfig) -> MGCFModel:
        return cls(config.verbose, **config.options)

    def _fit(self, dataset: Dataset) -> None:
        columns = {"time_column": Columns.Datetime, "weight_column": Columns.Weight}
        options: dict[str, Any] = {"final": True, "progress": self.verbose > 0} | columns | self.options
        self.model = train(dataset.interactions.df[Columns.Interactions], **options)

    def _recommend_u2i(
        self, user_ids: Any, dataset: Dataset, k: int, filter_viewed: bool, sorted_item_ids_to_recommend: Any
    ) -> tuple[Any, Any, Any]:
        exclude = "known" if filter_viewed else "none"
        lists = self.model.recommend(user_ids, k, exclude=exclude, only=sorted_item_ids_to_recommend, fallback=True)
        return lists["user"], lists["item"], np.nan_to_num(lists["score"])

    def _recommend_i2i(
        self, target_ids: Any, dataset: Dataset, k: int, sorted_item_ids_to_recommend: Any
    ) -> tuple[Any, Any, Any]:
        targets, only = target_ids[np.isin(target_ids, self.model.item_ids)], sorted_item_ids_to_recommend
        lists = self.model.similar(targets, k, only=only)
        # RecTools expects each item among its own neighbours, and takes it out if it is asked to.
        own = targets if only is None else targets[np.isin(targets, only)]
        columns = [
            np.append(own, lists["item"]),
            np.append(own, lists["similar"]),
            np.append(np.ones(len(own)), lists["score"]),
        ]
        order = np.argsort(columns[0], kind="stable")
        order = order[np.arange(len(order)) - np.searchsorted(columns[0][order], columns[0][order]) < k]
        return columns[0][order], columns[1][order], columns[2][order]
