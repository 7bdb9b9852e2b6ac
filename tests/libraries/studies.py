import optuna


def new_study(storage=None):
    sampler = optuna.samplers.TPESampler(seed=1, n_startup_trials=4)
    return optuna.create_study(storage=storage, sampler=sampler, study_name="study")


def search(study):
    study.optimize(lambda trial: trial.suggest_float("x", -3, 3) ** 2, n_trials=3)
