"""A load finds the population's adapters in a process that has imported none of them."""

from tests.compat.corpus import FORMAT_1
from tests.processes import run_script


def test_the_header_leads_to_the_adapters(tmp_path):
    script = """
        import sys, snapshot

        policies, graph = map(snapshot.load, sys.argv[1:])
        print(policies[2].weights.tolist(), graph["buffers"]["uniform"].get_stored_size())
    """
    paths = [FORMAT_1 / f"{name}.snapshot" for name in ("policy-map-built", "replay-buffers")]
    assert run_script(tmp_path, script, *paths) == "[2.0, 2.0] 4\n"
