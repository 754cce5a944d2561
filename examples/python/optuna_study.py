"""A study in Optuna that prunes poor trials early: `python optuna_study.py`."""

from typing import Any

import optuna

import mgcf_engine as mgcf


def objective(trial: optuna.Trial) -> float:
    def report(epoch: dict[str, Any]) -> None:
        if epoch["valid"]:
            trial.report(epoch["valid"]["recall@20"], epoch["epoch"])
            if trial.should_prune():
                raise optuna.TrialPruned

    lr, l2 = trial.suggest_float("lr", 1e-4, 0.1, log=True), trial.suggest_float("l2", 1e-5, 0.1, log=True)
    summary = mgcf.train("demo", lr=lr, l2=l2, epochs=10, blend=False, callback=report, progress=False).summary
    assert summary
    return float(summary["valid"]["recall@20"])


sampler, pruner = optuna.samplers.TPESampler(seed=0), optuna.pruners.MedianPruner(n_startup_trials=2)
study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
study.optimize(objective, n_trials=8)
print(study.best_params, f"{len(study.get_trials(states=[optuna.trial.TrialState.PRUNED]))} trials pruned")
