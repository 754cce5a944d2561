import numpy as np
import pandas as pd
import pytest

import mgcf_engine as mgcf


@pytest.fixture(scope="session")
def log():
    """300 users, each of whom keeps to one of six groups of 20 items."""
    random = np.random.default_rng(0)
    users = random.integers(300, size=4000)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(4000) * 1800, "s")
    return pd.DataFrame({"user": users + 1000, "item": users % 6 * 20 + random.integers(20, size=4000), "time": times})


@pytest.fixture(scope="session")
def quick():
    return {"dim": 8, "epochs": 2, "device": "cpu"}


@pytest.fixture(scope="session")
def model(log, quick):
    items = pd.DataFrame(
        {"item": range(120), "title": [f"<b>{n}" for n in range(120)], "tags": [[f"g{n // 20}"] for n in range(120)]}
    )
    return mgcf.train(log, items=items, final=True, **quick)
