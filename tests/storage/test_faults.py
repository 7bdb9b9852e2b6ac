"""Errors and kills at each call that changes a file, a full disk, and lesser file systems."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.processes import CHECKOUT, environment
from tests.storage import kills

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run_scenario(tmp_path_factory):
    """Run a function of `fault_scenarios` in a process whose C library fails on request."""
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    source = Path(__file__).with_name("faults.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)

    def run(name, *arguments, prefix=()):
        module = "tests.storage.fault_scenarios"
        done = subprocess.run(
            [*prefix, sys.executable, "-m", module, name, *map(str, arguments)],
            cwd=CHECKOUT,
            env=environment(LD_PRELOAD=str(library), OPENBLAS_NUM_THREADS="1"),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("fault", ["error", "lasting-error", "kill"])
@pytest.mark.parametrize("target", ["file", "store", "first-save", "no-hard-links"])
def test_a_fault_at_each_step_loses_nothing(run_scenario, tmp_path, target, fault):
    steps_hit = int(run_scenario("each_step", tmp_path, target, fault))
    assert steps_hit >= 12


def test_a_really_full_file_system_loses_nothing(run_scenario, tmp_path):
    mount = f"mount -t tmpfs -o size=6m tmpfs '{tmp_path}' && exec \"$@\""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    refusals = int(run_scenario("full_disk", tmp_path, prefix=[*unshare, "sh", "-c", mount, "sh"]))
    assert refusals >= 8


def test_a_store_syncs_in_the_order_that_survives_a_power_cut(run_scenario, tmp_path):
    calls = run_scenario("trace", tmp_path, "store").splitlines()
    calls = [call for call in calls if not call.startswith(("create", "flush", "rmdir"))]
    # A pack's aligned middle and its tail are written apart.
    assert [call for call, _ in itertools.groupby(calls)] == [
        "mkdir packs/DRAFT",
        "sync packs",
        "write packs/DRAFT/PACK",
        "sync packs/DRAFT/PACK",
        "sync packs/DRAFT",
        "write packs/DRAFT/manifest.tmp",
        "sync packs/DRAFT/manifest.tmp",
        "link snapshots/SHARD/MANIFEST",
        "unlink packs/DRAFT/manifest.tmp",
        "sync snapshots/SHARD",
        "unlink drafts/HOLD",
        "unlink snapshots/SHARD/MANIFEST",
        "sync snapshots/SHARD",
        "unlink packs/DRAFT/PACK",
    ]


def test_a_file_syncs_before_and_after_it_is_renamed(run_scenario, tmp_path):
    calls = run_scenario("trace", tmp_path, "file").splitlines()
    calls = [call for call in calls if call.startswith(("write", "sync", "rename"))]
    assert calls[-4:] == ["write TEMPORARY", "sync TEMPORARY", "rename file", "sync ."]


def test_writers_race_safely_without_hard_links(run_scenario, tmp_path):
    assert run_scenario("race_without_links", tmp_path).split() == ["1", "2", "3"]


def test_without_locks_a_file_has_one_writer(run_scenario, tmp_path):
    assert run_scenario("without_locks", tmp_path).split() == ["True", "False"]


def test_random_kills_lose_no_acknowledged_save(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.storage.kills", "60", tmp_path],
        cwd=CHECKOUT,
        env=environment(OPENBLAS_NUM_THREADS="1"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert kills.VERDICT in done.stdout


@pytest.mark.parametrize("suffix", [".pack", ".manifest"])
def test_a_lasting_read_error_is_damage_and_one_that_passes_is_not(run_scenario, tmp_path, suffix):
    assert run_scenario("bad_sector", tmp_path, suffix).split() == [
        "OSError",
        "1",
        "20",
        "21",
        "22",
    ]
