"""In a process of their own: once JAX has started its threads, every later fork is at risk."""

import pytest

from tests.processes import run_script

SCRIPT = """
    import jax, torch
    import snapshot
    from tests.compat import corpus, format_2_jax_and_torch as written

    def load(name):
        return snapshot.load(written.FORMAT_2 / f"{name}.snapshot", restore_rng=False)

    for old, new in zip(load("data-loaders")["iterators"], written.iterators()["iterators"]):
        assert torch.equal(torch.cat(list(old)), torch.cat(list(new)))

    old, new = load("modules"), written.modules()
    assert all(torch.equal(old[name].weight, new[name].weight) for name in new)
    assert old["in_place"]._compiled_call_impl and old["wrapped"].dynamo_ctx.fullgraph

    old, new = load("jax"), written.jax_values()
    assert old["weak"].weak_type and old["key"] == new["key"] and old["device"] == new["device"]
    assert old["sharded"].sharding == new["sharded"].sharding
    assert old["sharded"].tolist() == [0, 1, 2, 3]

    loaded, read = corpus.load("jax"), snapshot.arrays(corpus.FORMAT_1 / "jax.snapshot")
    wanted = {"small": [[0, 1, 2], [3, 4, 5]], "large": [[7] * 256] * 128}
    wanted |= {"half": [1.5, -2], "weak": 2}
    assert list(read) == [f"[{name!r}]" for name in wanted] and loaded["weak"].weak_type
    for name, values in wanted.items():
        assert loaded[name].tolist() == read[f"[{name!r}]"].tolist() == values

    from snapshot.cli import main
    snapshot.save(loaded, "again.snapshot")
    try:
        main(["diff", str(corpus.FORMAT_1 / "jax.snapshot"), "again.snapshot"])
    except SystemExit as exit:
        assert exit.code == 0
"""


@pytest.mark.slow
def test_jax_values_torch_modules_and_data_loaders_open(tmp_path):
    run_script(tmp_path, SCRIPT)
