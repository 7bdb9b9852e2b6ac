"""Settings come back in actors and by a resume, and nowhere else."""

import json

import pytest

from tests.processes import run_script

pytestmark = pytest.mark.slow

RUN = """
    import json, os, sys, warnings
    import numpy as np, ray, torch
    import snapshot

    def observe(weights):
        weights += torch.randn(weights.shape)
        return [
            weights.sum().item().hex(),
            np.sum(weights.numpy().astype("f2"), dtype="f4").item().hex(),
            (torch.tensor([1e-39], dtype=torch.float32) * 1).item().hex(),
            torch.get_num_threads(),
            torch.are_deterministic_algorithms_enabled(),
            torch.get_float32_matmul_precision(),
            sys.modules["torch.backends.cudnn"].benchmark,  # Ray cannot pickle that module.
            np.getbufsize(),
        ]

    class Probe:
        def __setstate__(self, state):
            self.dtype = str(torch.get_default_dtype())

    @snapshot.actor(num_cpus=0)
    class Worker:
        def __init__(self):
            torch.set_num_threads(3)
            torch.use_deterministic_algorithms(True)
            torch.set_float32_matmul_precision("medium")
            torch.set_flush_denormal(True)
            torch.set_default_dtype(torch.float64)
            np.setbufsize(1024)
            os.environ["SHARD"] = "3"
            torch.manual_seed(0)
            self.weights, self.probe = torch.randn(200_003), Probe()
            self.probe.dtype = "torch.float64"

        def step(self):
            return [*observe(self.weights), self.probe.dtype]

    def make():
        from ray.tune import register_env

        size = 7
        register_env("maze", lambda config: ["a maze", size])
        register_env("edited", lambda config: "old")
        torch.set_num_threads(2)
        torch.backends.cudnn.benchmark = True
        os.environ["DRIVER_TOKEN"] = "a secret value"
        torch.manual_seed(1)
        return {"worker": Worker.remote(), "weights": torch.randn(200_003)}

    def step(run):
        from ray.tune.registry import ENV_CREATOR, _global_registry

        envs = [_global_registry.get(ENV_CREATOR, name)({}) for name in ("maze", "edited")]
        steps = [ray.get(run["worker"].step.remote()), observe(run["weights"])]
        return {"steps": steps, "envs": envs}

    def main():
        store = snapshot.Store("run", compress=False)
        if sys.argv[1] == "resume":
            from ray.tune import register_env

            register_env("edited", lambda config: "new")
            torch.set_float32_matmul_precision("high")
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always", snapshot.SnapshotAdvice)
            warnings.simplefilter("error", snapshot.SnapshotWarning)
            if sys.argv[1] == "first":
                ray.init(address="local", num_cpus=1, include_dashboard=False)
            else:
                store.load_or(make, select="['weights']")
                assert not torch.backends.cudnn.benchmark
                ray.init(address="local", num_cpus=1, include_dashboard=False)
            run = store.load_or(make)
            os.environ["SET_AFTER_THE_LOAD"] = "1"
            info = store.save(run)
        said = [str(each.message) for each in seen if each.category is snapshot.SnapshotAdvice]
        recorded = [str(each) for each in info.warnings]
        print("result", json.dumps({**step(run), "said": said, "recorded": recorded}))

    main()
"""


def result_of(output):
    return json.loads(output.partition("result ")[2].splitlines()[0])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    return folder, *(result_of(run_script(folder, RUN, role)) for role in ("first", "resume"))


def test_a_resume_gives_the_same_bits_in_the_driver_and_in_an_actor(runs):
    _, unbroken, resumed = runs
    assert resumed["steps"] == unbroken["steps"]
    assert resumed["steps"][0][2:6] == [(0.0).hex(), 3, True, "medium"]


def test_environments_are_registered_again_unless_todays_script_has(runs):
    assert runs[2]["envs"] == [["a maze", 7], "new"]


def test_a_resume_names_what_is_unset_and_what_it_overrides(runs):
    _, unbroken, resumed = runs
    assert unbroken["said"] == []
    actor, overridden, driver = resumed["said"]
    assert actor.startswith("environment-variable: ['worker'] had set SHARD, now")
    assert driver.startswith("environment-variable: <driver> had set DRIVER_TOKEN, now")
    assert overridden.startswith("setting-overridden: ")
    assert "float32_matmul_precision from 'high' to 'highest'" in overridden
    assert "benchmark" not in overridden and "threads" not in overridden
    assert resumed["recorded"] == resumed["said"]


def test_the_values_of_variables_are_not_stored(runs):
    stored = b"".join(path.read_bytes() for path in (runs[0] / "run").rglob("*") if path.is_file())
    assert b"DRIVER_TOKEN" in stored and b"a secret value" not in stored


JAX = """
    import json, sys, warnings
    import snapshot

    def make():
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_prng_impl", "rbg")
        return {"third": jax.numpy.ones(1) / 3, "frames": jax.numpy.array(5_000_000_000)}

    def step(run):
        import jax

        noise = jax.random.normal(jax.random.key(0))
        return [float((run["third"] + noise)[0]).hex(), int(run["frames"] + 1)]

    store, said = snapshot.Store("run"), []
    if sys.argv[1] == "resume":
        with warnings.catch_warnings(record=True) as seen:
            for loaded in store.load(), {"frames": store.load(select="['frames']")}:
                assert loaded["frames"].item() == 5_000_000_000
        said = [str(each.message).partition(":")[0] for each in seen]
        assert not sys.modules["jax"].config.jax_enable_x64

        import pickle
        from snapshot.codec.jax_x64 import unpickled_whole

        data = pickle.dumps(loaded["frames"])
        assert unpickled_whole(lambda: pickle.loads(data)).item() == 5_000_000_000
    warnings.simplefilter("error", UserWarning)
    run = store.load_or(make)
    store.save(run)
    assert "torch" not in sys.modules and "ray" not in sys.modules
    print("result", json.dumps([step(run), sorted(set(said))]))
"""


def test_jax_resumes_in_x64_and_a_bare_load_narrows_nothing(tmp_path):
    unbroken, _ = result_of(run_script(tmp_path, JAX, "first"))
    assert result_of(run_script(tmp_path, JAX, "resume")) == [unbroken, ["jax-x64"]]
