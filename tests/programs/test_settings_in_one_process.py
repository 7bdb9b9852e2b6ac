"""What a resume does with each kind of setting, seen without starting Ray."""

import warnings

import pytest
import torch

import snapshot
from snapshot.codec.types import pending_seeds
from snapshot.core.catalog import Catalog
from snapshot.pipeline.info import catalog_of
from snapshot.program import process, settings
from snapshot.storage import open_snapshot

pytestmark = pytest.mark.filterwarnings("error::snapshot.SnapshotAdvice")


@pytest.fixture(autouse=True)
def own_settings():
    before = settings.read()
    yield
    assert settings.apply(before) == []


def begin(folder, change, value=0):
    """Save a run whose factory calls `change`, and leave the settings as a new process has them."""
    before, store = settings.read(), snapshot.Store(folder)
    store.save(store.load_or(lambda: (change(), value)[1]))
    saved = settings.read()
    settings.apply(before)
    return saved


def resume(folder, **options):
    return snapshot.Store(folder).load_or(pytest.fail, **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.cudnn, "allow_tf32", False),
        lambda: setattr(torch.backends, "fp32_precision", "ieee"),
        lambda: torch.backends.cuda.enable_flash_sdp(False),
        lambda: torch.set_default_device("meta"),
        lambda: torch.set_default_dtype(torch.float64),
    ],
)
def test_only_a_resume_sets_the_callers_settings(tmp_path, change):
    before, saved = settings.read(), begin(tmp_path, change)
    assert snapshot.clone(snapshot.load(tmp_path)) == 0
    assert settings.read() == before != saved
    resume(tmp_path)
    assert settings.read() == saved


def test_a_set_up_that_the_run_went_on_to_change_is_no_edit(tmp_path):
    torch.set_float32_matmul_precision("high")
    begin(tmp_path, lambda: torch.set_float32_matmul_precision("medium"))
    for _ in range(2):
        torch.set_float32_matmul_precision("high")
        snapshot.Store(tmp_path).save(resume(tmp_path))
        assert torch.get_float32_matmul_precision() == "medium"


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)


def test_a_failed_resume_puts_the_settings_back(tmp_path):
    begin(tmp_path, lambda: torch.set_default_dtype(torch.float64), Unloadable())
    with pytest.raises(snapshot.RestoreError):
        resume(tmp_path)
    assert torch.get_default_dtype() is torch.float32


def test_a_missing_default_device_warns_unless_map_location_moves_it(tmp_path):
    tensors = [torch.ones(2), torch.eye(2).to_sparse()]
    begin(tmp_path, lambda: torch.set_default_device("cuda:99"), tensors)
    with pytest.warns(snapshot.SnapshotAdvice, match="setting-not-restored: .*cuda:99"):
        resume(tmp_path)
    assert torch.ones(1).is_cpu
    for place in "cpu", {"cuda:99": "cpu"}, lambda storage, _: storage:
        torch.set_default_device(None)
        resume(tmp_path, map_location=place)
        assert settings.read()[settings.DEVICE] == "cpu"
    torch.set_default_device(None)
    loaded = resume(tmp_path, map_location={"cuda:99": "meta"})
    assert torch.ones(1).is_meta and all(tensor.is_cpu for tensor in loaded)


def test_a_smaller_machine_keeps_the_thread_count_and_says_so():
    threads = settings.cpu_count() + 1
    record = {"values": {settings.THREADS: threads, "of.a.later.version": 1}, "cpus": threads}
    assert [each.name for each in process.take_on(record, None).notices()] == ["thread-count"]
    assert torch.get_num_threads() == threads


def test_a_catalog_without_settings_is_read(tmp_path):
    snapshot.save(0, tmp_path / "s")
    contents = catalog_of(open_snapshot(str(tmp_path / "s"))).to_contents()
    del contents["settings"], contents["nodes"][0]["settings"]
    assert Catalog.from_contents(contents, 1).nodes[0].settings == {}


@pytest.mark.parametrize("backend", [torch.cuda, torch.xpu], ids=["cuda", "xpu"])
def test_a_seed_that_waits_for_its_device_comes_back(tmp_path, backend):
    def seed():
        return backend.initial_seed() if backend.is_initialized() else pending_seeds.read(backend)

    torch.manual_seed(7)
    backend.manual_seed(8)
    saved, started = seed(), backend.is_initialized()
    snapshot.save(0, tmp_path / "s")
    torch.manual_seed(9)
    todays = seed()
    snapshot.load(tmp_path / "s", restore_rng=False)
    assert seed() == todays != saved
    with warnings.catch_warnings(action="error"):
        snapshot.load(tmp_path / "s")
    assert seed() == saved and backend.is_initialized() == started
