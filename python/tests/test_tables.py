"""Tables in and out."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import mgcf_engine as mgcf
from mgcf_engine import _options


def command(*args):
    return subprocess.run(
        [sys.executable, "-m", "mgcf_engine", *map(str, args)], check=True, capture_output=True
    ).stdout


def stored(model, folder):
    model.save(folder / "own.safetensors")
    return (folder / "own.safetensors").read_bytes()


def test_every_kind_of_table_gives_the_commands_model(log, quick, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    command("train", tmp_path / "log.csv", "--out", tmp_path / "run", *(f"--{name}={it}" for name, it in quick.items()))
    expected = (tmp_path / "run/model.safetensors").read_bytes()
    zoned = log.assign(time=log.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), odd=[{"a": 1}, 2.5] * 2000)
    retyped = [log.astype({"user": kind}) for kind in ("float64", "Int32", "category", object)]
    for data in [log, zoned, *retyped, log.set_index("user"), pl.from_pandas(log), pa.table(log), tmp_path / "log.csv"]:
        assert stored(mgcf.train(data, **quick), tmp_path) == expected

    lists = mgcf.load(tmp_path / "run").recommend(1007, k=5)
    mgcf.train(log, **quick).save(tmp_path / "saved")
    printed = json.loads(command("recommend", tmp_path / "saved", "--user", 1007, "-k", 5))
    assert lists["item"].tolist() == list(map(int, printed["items"]))
    assert np.array_equal(lists["score"], np.float32(printed["scores"]))


def test_a_matrix_gives_the_model_of_its_file(log, quick, tmp_path):
    matrix = scipy.sparse.csr_matrix((np.ones(len(log)), (log.user, log.item)))
    scipy.sparse.save_npz(tmp_path / "pairs.npz", matrix)
    assert stored(mgcf.train(matrix, **quick), tmp_path) == stored(
        mgcf.train(tmp_path / "pairs.npz", **quick), tmp_path
    )


@pytest.mark.parametrize("spell", [int, str, "ü{}".format, "{:07}".format, lambda n: 2**63 + n])
def test_ids_come_back_as_they_went_in(log, quick, tmp_path, spell):
    mgcf.train(log.assign(user=log.user.map(spell), item=log.item.map(spell)), **quick).save(tmp_path / "run")
    model = mgcf.load(tmp_path / "run")
    lists = model.recommend([spell(1007)], k=3, explain=True).to_numpy()
    assert lists["user"].tolist() == [spell(1007)] * 3
    items = {*lists["item"].tolist(), lists["because_1"][0], *model.similar(spell(5), k=2)["similar"].tolist()}
    assert items <= set(map(spell, range(120)))


def test_lists_convert_to_each_library(model):
    lists = model.recommend([1007, 5], k=2, explain=1, fallback=True)
    frame = lists.to_pandas()
    assert list(frame) == ["user", "rank", "item", "score", "because_1", "contribution_1"]
    assert frame["rank"].tolist() == [1, 2, 1, 2] and frame.score.isna().tolist() == [False, False, True, True]
    assert pa.table(lists).to_pydict() == lists.to_polars().to_dict(as_series=False)
    assert pa.table(lists)["because_1"].to_pylist() == frame.because_1.tolist()
    assert pickle.loads(pickle.dumps(lists)).to_pandas().equals(frame) and "[4 rows]" in repr(lists)
    assert len(model.recommend([])) == 0 and pa.table(model.recommend([])).num_rows == 0


def test_pandas_needs_no_pyarrow():
    code = """
import sys; sys.modules["pyarrow"] = None
import pandas, mgcf_engine
log = pandas.DataFrame({"user": list("aabbc"), "item": list("xyxzx")})
print(*sorted(mgcf_engine.train(log, split="1:0:0", epochs=1).recommend("c").to_pandas().item))
"""
    assert subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout == "y z\n"


def test_the_typed_keywords_are_the_librarys():
    assert set(_options.TrainOptions.__annotations__) == set(_options.SETTINGS)
    assert "lambda_: RINCE" in mgcf.train.__doc__


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda log, _: mgcf.train([1, 2]), TypeError, "data must be"),
        (lambda log, _: mgcf.train(log, dims=8), TypeError, "'dims'"),
        (lambda log, _: mgcf.train(log, dim=[8]), TypeError, "dim cannot be"),
        (lambda log, _: mgcf.train(log, dim=0), ValueError, "`dim`"),
        (lambda log, _: mgcf.train(log, lr=float("nan")), ValueError, "`lr`"),
        (lambda log, _: mgcf.train(log[:0]), ValueError, "no "),
        (lambda log, _: mgcf.train(pd.DataFrame()), ValueError, "no columns"),
        (lambda log, _: mgcf.train(log, user_column="who"), ValueError, "who"),
        (lambda log, _: mgcf.train(log.assign(user=log.user.where(log.index != 9))), ValueError, "`skip_missing`"),
        (lambda log, _: mgcf.train("no-such-file.csv"), FileNotFoundError, "no-such-file"),
        (lambda log, _: mgcf.load(__file__), ValueError, "damaged"),
        (lambda _, model: model.recommend("stranger"), KeyError, "stranger"),
        (lambda _, model: model.recommend([None]), TypeError, "users"),
        (lambda _, model: model.recommend(1007, k=0), ValueError, "k must"),
        (lambda _, model: model.recommend(1007, k=2.5), TypeError, "k must"),
        (lambda _, model: model.recommend(1007, exclude="all"), ValueError, "`exclude`"),
        (lambda _, model: model.recommend(1007, history=[1]), TypeError, "only one"),
        (lambda _, model: model.similar(999), KeyError, "999"),
    ],
)
def test_bad_input_raises_the_usual_exception(log, model, call, error, cause):
    with pytest.raises(error, match=cause):
        call(log, model)
