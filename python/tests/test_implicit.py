"""The stand-in for `implicit`'s models."""

import io

import numpy as np
import pytest
import scipy.sparse
from implicit.evaluation import precision_at_k

from mgcf_engine.implicit import MGCF


@pytest.fixture(scope="module")
def board():
    """Users have the items of their own parity but for their own number, and nobody has the last item."""
    rows, columns = np.indices((50, 51))
    return scipy.sparse.csr_matrix(((rows + columns) % 2 == 0) & (rows != columns) & (columns < 50), dtype=np.float32)


@pytest.fixture(scope="module")
def fitted(board):
    model = MGCF(factors=16, random_state=1)
    model.fit(board, show_progress=False)
    return model


def test_its_evaluation_finds_the_withheld_items(fitted, board):
    assert precision_at_k(fitted, board, scipy.sparse.eye(50, 51, format="csr"), K=1, show_progress=False) == 1


def test_filters_subsets_and_padding(fitted, board):
    ids, scores = fitted.recommend(4, board[4], N=60, filter_items=[4])
    assert (ids.dtype, scores.dtype) == (np.int32, np.float32)
    assert set(ids[:25]) == set(range(1, 50, 2)) and set(ids[25:]) == {-1}
    assert fitted.recommend(4, board[4], items=[2, 3, 4])[0].tolist() == [4, 3, 2]
    assert fitted.recommend([0], board[7], N=1, recalculate_user=True)[0].tolist() == [[7]]
    with pytest.raises(IndexError):
        fitted.recommend(4, board[4], items=[51])


def test_neighbours_start_with_the_query_and_survive_saving(fitted):
    file = io.BytesIO()
    fitted.save(file)
    loaded = MGCF.load(io.BytesIO(file.getvalue()))
    for ids, scores in (loaded.similar_items(3), loaded.similar_users(3)):
        assert (ids[0], scores[0]) == (3, 1) and set(ids % 2) == {1}
    assert set(loaded.similar_items(50)[0]) == {-1}
