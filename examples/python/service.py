"""A service that goes on through the nightly `mgcf-engine update shop today.csv`: `RUN=shop uvicorn service:app`."""

import os
import threading
import time
from pathlib import Path

from fastapi import FastAPI, Query

import mgcf_engine as mgcf

FILE = Path(os.environ.get("RUN", "shop")) / "model.safetensors"
app = FastAPI()
version = FILE.stat().st_mtime_ns
model = mgcf.load(FILE)


def follow() -> None:
    """An update replaces the file in one step, so whatever is there is whole."""
    global model, version
    while True:
        time.sleep(1)
        if (latest := FILE.stat().st_mtime_ns) != version:
            model, version = mgcf.load(FILE), latest


threading.Thread(target=follow, daemon=True).start()


@app.get("/users/{user}")
def recommend(user: str, k: int = Query(10, ge=1, le=100)) -> list[int | str]:
    return list(model.recommend(user, k, fallback=True)["item"].tolist())
