"""Writes the fixtures of format 1 that are missing. One that exists is never written again.

They must come from the released code, commit f9a6144, on CPython 3.11. Bytecode records the
paths of its source files, so use a folder with a neutral name. From the root of a checkout:

    mkdir /tmp/release && git archive f9a6144 | tar -x -C /tmp/release
    cp -r tests/compat /tmp/release/tests/
    (cd /tmp/release && make .venv/test.done && .venv/bin/python -m tests.compat.format_1)
    cp -rn /tmp/release/tests/compat/fixtures tests/compat/

What a later version adds goes into a folder `fixtures/format-2`, with a writer of its own.
"""

import contextlib
import importlib
import os
import tempfile

import ray

from tests.compat.corpus import FORMAT_1
from tests.processes import environment

# A snapshot holds torch's generator once torch is imported, so what needs no torch comes first.
WITHOUT_CLUSTER = ("values", "arrays", "stdlib", "rules", "public", "bytecode", "pickles", "store")
WITH_CLUSTER = ("actors", "population", "tensors", "policies", "environments", "libraries", "rllib")
WITH_CLUSTER += ("jax_arrays",)


def write(modules):
    for module in modules:
        importlib.import_module(f"{__package__}.{module}").write()


os.environ.update(environment(SDL_VIDEODRIVER="dummy", SDL_NO_SIGNAL_HANDLERS="1"))
FORMAT_1.mkdir(exist_ok=True)
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    write(WITHOUT_CLUSTER)
    ray.init(address="local", num_cpus=4, include_dashboard=False, object_store_memory=100 << 20)
    write(WITH_CLUSTER)
