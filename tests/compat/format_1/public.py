"""The package's own functions, classes, records and errors, as values."""

import datetime

import cloudpickle

import registry
import snapshot
from tests.compat.corpus import HERE
from tests.compat.format_1.output import dump, save


def public_code():
    code = {"snapshot.testing:assert_resumes": snapshot.testing.assert_resumes}
    for package in (snapshot, registry):
        code |= {f"{package.__name__}:{name}": getattr(package, name) for name in package.__all__}
    # A method goes by the module that defines its class, and not by the package.
    for name in ("Store.save", "PolicyMap.get", "SharedReplayBuffer.add", "SamplerPool.run_map"):
        owner, method = name.split(".")
        code[f"snapshot:{name}"] = getattr(getattr(snapshot, owner), method)
    return code | {"registry:Registrar.adapter": registry.Registrar.adapter}


def records():
    problem = snapshot.Problem("members[0].link", "socket.socket", "a reason")
    actor = snapshot.ActorInfo("members[0]", "Member", {"num_cpus": 1}, 10, "cut", "league")
    created = datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)
    errors = [snapshot.SnapshotError, snapshot.BusyError, snapshot.CorruptError]
    errors += [snapshot.RestoreError, snapshot.SnapshotWarning, registry.Refusal]
    limits = {"keep_last": 1, "keep_every": 10, "keep_best": ("loss", 1, "min")}
    return {
        "info": snapshot.SnapshotInfo(2, 5, {"loss": 0.5}, created, 30, 20, (actor,), (problem,)),
        "unserializable": snapshot.UnserializableError([problem], [problem, problem]),
        "errors": [error("a message") for error in errors],
        "store": snapshot.Store(f"{HERE}/store", **limits, max_bytes=1 << 30, compress=False),
    }


def write():
    code = public_code()
    save("public-code", code)
    dump("public-code", code)
    dump("bytecode-public-code", lambda: code, cloudpickle.dumps)
    save("records", records())
    dump("records", records())
