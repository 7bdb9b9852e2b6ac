"""The restored stream of a device wins, whenever the device starts."""

import pytest
import torch

from tests.processes import run_script

# torch's own queue and start-up run here, over a generator of the CPU in the device's place.
WITHOUT_A_DEVICE = """
    import os, sys, torch, snapshot

    generator = torch.Generator().manual_seed(12345)
    torch._C._cuda_init = lambda: None
    torch.cuda._queued_calls.clear()
    torch.cuda.default_generators = (generator,)
    torch.cuda.device_count = torch.cuda.random.device_count = lambda: 1

    def draw():
        torch.cuda.init()
        print(torch.randint(1 << 30, (), generator=generator).item(), flush=True)

    def in_a_new_process(*steps):
        if not os.fork():
            for step in steps:
                eval(step)
            os._exit(0)
        assert os.wait()[1] == 0

    in_a_new_process("torch.manual_seed(7)", "snapshot.save(0, 'early')", "draw()",
                     "snapshot.save(0, 'late')", "draw()")
    in_a_new_process("snapshot.load('early')", "draw()")
    in_a_new_process("torch.manual_seed(7)", "snapshot.load('late')", "draw()")
    in_a_new_process("snapshot.load('late')", "snapshot.save(0, 'again')")
    in_a_new_process("torch.cuda.manual_seed_all(1)", "snapshot.load('again')", "draw()")
    in_a_new_process("snapshot.load('late')", "torch.manual_seed(7)", "draw()")
    in_a_new_process("torch.cuda.init()", "snapshot.load('early')", "draw()")
"""

ON_A_DEVICE = """
    import sys, torch, snapshot

    torch.manual_seed(7)
    if sys.argv[1] == "first":
        torch.rand(5, device="cuda")
        snapshot.save(0, "s")
    else:
        snapshot.load("s")
    print(torch.rand(5, device="cuda").tolist())
"""


@pytest.mark.slow
def test_a_queued_seed_is_neither_lost_nor_applied_over_the_restored_state(tmp_path):
    first, second, *resumed = run_script(tmp_path, WITHOUT_A_DEVICE).split()
    assert first != second
    assert resumed == [first, second, second, first, first]


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_script_that_seeds_and_then_loads_goes_on_with_the_saved_stream(tmp_path):
    assert run_script(tmp_path, ON_A_DEVICE, "first") == run_script(tmp_path, ON_A_DEVICE, "again")
