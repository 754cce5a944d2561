"""A fast trainer of graph recommenders: a table of who chose what goes in, and recommendations come out.

>>> model = train(orders, final=True)
>>> model.recommend([17850, 13047], k=10).to_pandas()
"""

from ._model import Model, load
from ._native import VERSION as __version__
from ._tables import Lists, Results, Table
from ._training import compare, resume, sweep, train

__all__ = ["Lists", "Model", "Results", "Table", "__version__", "compare", "load", "resume", "sweep", "train"]
