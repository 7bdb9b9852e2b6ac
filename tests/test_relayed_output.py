"""Tests parse what a program prints, so what Ray relays from its cluster must stay out of that."""

import pytest
import ray

from tests.processes import run_script

SCRIPT = """
    import contextlib, io, ray
    from ray._private.utils import publish_error_to_driver
    from tests.actors.subjects import eventually

    def notified():
        publish_error_to_driver("test", "a notice", ray._private.worker.global_worker.gcs_client)
        return "a notice" in errors.getvalue()

    ray.init(address="local", num_cpus=1, include_dashboard=False)
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        eventually(notified)
    print("the result")
"""


def test_the_shared_cluster_prints_into_no_test(cluster, capfd):
    notice = {"lines": ["a notice"], "pid": "raylet", "is_err": False}
    ray._private.worker.print_to_stdstream(notice, ignore_prefix=False)
    assert "a notice" not in "".join(capfd.readouterr())


@pytest.mark.slow
def test_a_script_has_stdout_to_itself(tmp_path):
    assert run_script(tmp_path, SCRIPT) == "the result\n"
