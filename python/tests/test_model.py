"""All that the command does, and doing it beside other threads and processes."""

import copy
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import mgcf_engine as mgcf


def test_filters_and_histories(model):
    assert set(model.recommend(1000, k=50, only_where={"tags": "g2"}, except_=[41])["item"]) == set(range(40, 60)) - {
        41
    }
    assert set(model.recommend(history=[61, 62], k=5)["item"]) <= set(range(60, 80)) - {61, 62}
    today = pd.DataFrame({"user": [7, 7], "item": [21, 22], "time": pd.Timestamp("2024-06-01")})
    lists = model.recommend(histories=today, k=3, only=range(30))
    assert lists["user"].tolist() == [7] * 3 and set(lists["item"]) <= set(range(20, 30))
    assert len(model.recommend(k=2)) == 600 and len(model.similar(k=1)) == 120
    assert model.title(3) == "<b>3" and "<b>" not in model._repr_html_()


def test_evaluate_and_export_agree_with_the_run(log, quick, tmp_path):
    model = mgcf.train(log, split_by="random", blend=False, **quick)
    assert model.evaluate(k=20)["test"] == model.summary["test"]
    assert model.evaluate(log, k=[20])["test"] == model.summary["test"]
    model.export(tmp_path)
    assert np.array_equal(np.load(tmp_path / "item_vectors.npy"), model.item_embeddings)
    lists, row = model.recommend(model.user_ids[4], k=1), model.item_ids.tolist().index
    assert lists["score"][0] == pytest.approx(
        model.user_embeddings[4] @ model.item_embeddings[row(lists["item"][0])], abs=1e-6
    )


def test_studies_give_tables(log, quick):
    table = mgcf.compare(log, ["lightgcn", "ease"], seeds=2, **quick).to_pandas()
    assert table.name.tolist() == ["lightgcn", "ease"] and table["test_recall@20"][1] > 0.9 and table.error.isna().all()
    everything = pd.DataFrame({"user": [1000] * 120, "item": range(120)})
    table = mgcf.compare(log, ["lightgcn:layers=1:name=Own"], lists={"all": everything}, at=[120], seeds=1, **quick)
    table = table.to_pandas().set_index("name")
    assert (
        table["test_recall@120"].round(4).to_dict() == {"Own": 1, "all": 0.0033} and table["p_recall@20"].max() < 0.001
    )
    results = mgcf.sweep(log, {"lr": [1e-9, 0.05]}, **quick)
    assert results.chosen == "lr=0.05" and results.to_polars().height == 2


def test_lists_are_served_through_an_update(model):
    model, today = (
        copy.copy(model),
        pd.DataFrame({"user": [7, 7], "item": [21, 22], "time": pd.Timestamp("2024-06-01")}),
    )
    with ThreadPoolExecutor(2) as pool:
        update, served = pool.submit(model.update, today, remove_users=[1001]), []
        while not served or not update.done():
            served.append(len(model.recommend(1000, k=3)))
    assert update.result() is model and set(served) == {3}
    assert len(model.recommend(7)) == 20 and 1001 not in model.user_ids
    with pytest.raises(ValueError):
        model.update(today[["user"]])
    assert 7 in model.user_ids


def test_a_callback_and_ctrl_c_stop_a_run_that_then_resumes(log, quick, tmp_path):
    def prune(epoch):
        raise LookupError(epoch["epoch"])

    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(LookupError, match="1"):
        mgcf.train(tmp_path / "log.csv", out=tmp_path / "run", callback=prune, **quick)
    assert np.array_equal(mgcf.resume(tmp_path / "run").item_embeddings, mgcf.train(log, **quick).item_embeddings)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        mgcf.train(log, no_valid=True, epochs=1_000_000, device="cpu")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_pickles_and_works_after_a_fork(log, quick, model):
    expected = model.recommend(k=3).to_pandas()
    assert pickle.loads(pickle.dumps(model)).recommend(k=3).to_pandas().equals(expected)

    def child():
        assert model.recommend(k=3).to_pandas().equals(expected) and len(model.recommend(1000)) == 20
        assert mgcf.train(log, **quick).summary["test"]

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
