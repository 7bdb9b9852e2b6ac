"""torch's real compiler, which takes too long for `make test`. It needs a C++ compiler."""

from functools import partial

import pytest
import torch

from tests.libraries import two_processes


def compiled(in_place):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Dropout(0.2))
    model = (model.compile() or model) if in_place else torch.compile(model)
    run = model, torch.optim.SGD(model.parameters(), 0.1)
    train(run)
    return run


def train(run):
    model, optimizer = run
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
    return model(torch.ones(4, 8)).tolist()


CASES = {"in-place": (partial(compiled, True), train), "wrapped": (partial(compiled, False), train)}
CHECKS = []


@pytest.mark.slow
def test_dropout_draws_the_same_numbers(tmp_path):
    two_processes.run(__name__, tmp_path, TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "cache"))
