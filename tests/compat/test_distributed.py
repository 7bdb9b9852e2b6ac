import pytest
import torch

import snapshot
from tests.compat import format_2_distributed as written
from tests.compat.corpus import RUNS_BYTECODE


@pytest.mark.slow
def test_ddp_and_fsdp_open_and_train():
    if not RUNS_BYTECODE:  # FSDP's hooks are lambdas.
        with pytest.raises(snapshot.RestoreError, match="Python"):
            snapshot.load(written.PATH)
        return
    new = written.models()
    try:
        old = snapshot.load(written.PATH, restore_rng=False)
        for model in (*old.values(), *new.values()):
            model(torch.ones(2)).square().sum().backward()
        for name in new:
            for ours, theirs in zip(old[name].parameters(), new[name].parameters(), strict=True):
                assert ours.equal(theirs) and ours.grad.equal(theirs.grad)
    finally:
        torch.distributed.destroy_process_group()
