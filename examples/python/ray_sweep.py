"""A sweep with one Ray task for each setting: `python ray_sweep.py`."""

import ray

import mgcf_engine as mgcf


@ray.remote(num_cpus=1)
def trial(layers: int) -> tuple[float, int, mgcf.Model]:
    model = mgcf.train("demo", layers=layers, threads=1, blend=False)
    assert model.summary
    return model.summary["valid"]["recall@20"], layers, model


ray.init(num_cpus=2, include_dashboard=False)
recall, layers, model = max(ray.get([trial.remote(layers) for layers in (1, 2, 3)]))
print(f"{layers} layers: validation Recall@20 {recall:.4f}")
print(model.recommend(0, k=3))
