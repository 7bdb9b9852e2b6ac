"""What holds for all commands."""

import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import snapshot
from tests.cli.conftest import fill
from tests.inspection.subjects import Box
from tests.processes import environment, run_script

NASTY = "\x1b]0;title\x07\x1b[2J\x9b1m\r\n\u202e[bold red]:smile:[/x]"
SHOWN = r"\x1b]0;title\x07\x1b[2J\x9b1m\r\n\u202e[bold red]:smile:[/x]"


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("", 2, "Missing command"),
        ("show store", 2, "No such command"),
        ("inspect", 2, "Missing argument"),
        ("inspect store --deep", 2, "--deep"),
        ("inspect store --depth -1", 2, "--depth"),
        ("inspect missing", 2, "missing"),
        ("inspect store@7", 2, "step 7"),
        ("inspect store@last", 2, "whole number"),
        (f"inspect store@{10**30}", 2, "step must be"),
        ("inspect store weigths", 2, "but has .weights"),
        ("inspect store [", 2, "never closed"),
        ("inspect hdfs://host", 2, "s3://"),
        ("inspect foreign", 1, "foreign"),
        ("list foreign", 1, "foreign"),
        ("diff store missing", 2, "missing"),
        ("diff store store nothing", 2, "has no .nothing"),
        ("verify store@0 --all", 2, "without @STEP"),
        ("export store nowhere/out.npz", 2, "No such folder"),
        ("export store store", 2, "not an ordinary file"),
        ("export store out --path weights", 2, "--path is for arrays"),
        ("prune store@0", 2, "whole store"),
        ("prune store --keep-last 0", 2, "--keep-last"),
        ("prune store --keep-best reward", 2, "reward:2"),
        ("prune store --max-bytes lots", 2, "500MB"),
    ],
)
def test_a_mistake_gets_one_line(run, folder, monkeypatch, arguments, status, said):
    monkeypatch.chdir(folder)
    result = run(*arguments.split(), status=status)
    assert result.out == "" and result.err.count("\n") == 1 and said in result.err
    if arguments:
        assert said in run(*arguments.split(), "--json", status=status).json["error"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    fill(folder / "store")
    (folder / "foreign").write_text("not ours " * 100)
    return folder


def test_help_and_version(run):
    for name in ("inspect", "list", "verify", "diff", "export", "prune", "rehearse"):
        assert name in run("--help").out and "--json" in run(name, "-h").out
    assert snapshot.__version__ in run("--version").out


def test_text_stays_text(run, tmp_path):
    folder = tmp_path / "a\x1b[2J[bold]"
    store = snapshot.Store(folder)
    named = type(NASTY.replace(":", ""), (), {})
    for step in range(2):
        value = {
            NASTY: NASTY * step,
            "o": named(),
            "r": np.zeros(1, [(NASTY, "O")]),
            "a": np.ones(1),
        }
        store.save(value, metadata={NASTY: NASTY})
    results = [
        run("inspect", folder),
        run("list", folder),
        run("diff", f"{folder}@0", folder, status=1),
        run("inspect", folder, "absent", status=2),
        run("prune", folder, "--keep-last", 1, "--dry-run"),
    ]
    assert all(SHOWN in result.out + result.err for result in results)
    results += [run("verify", folder), run("export", folder, folder / "\x1b.npz")]
    results += [run("list", folder, "--json"), run("list", folder / "\n\x1b", status=2)]
    assert all((each.out + each.err).replace("\n", "").isprintable() for each in results)
    assert results[-2].json[0]["metadata"] == {NASTY: NASTY}


def test_no_command_imports_ray_torch_or_the_users_code(tmp_path, no_cluster):
    (tmp_path / "users_code.py").write_text(
        "import os, snapshot, torch\n"
        "class Trap:\n"
        "    def __reduce__(self): return os.mkdir, ('sprung',)\n"
        "@snapshot.actor(num_cpus=0)\n"
        "class Member:\n"
        "    def __init__(self): self.model, self.trap = torch.nn.Linear(2, 2).bfloat16(), Trap()\n"
    )
    saving = """
        import ray, snapshot, torch, users_code
        ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=10**8)
        member, store = users_code.Member.remote(), snapshot.Store("store")
        for step in range(2):
            store.save([member, ray.put(torch.ones(2) * step), users_code.Trap(), lambda: 1])
    """
    reading = """
        import runpy, sys, snapshot
        for words in [
            "list store", "inspect store", "verify store", "numpy?", "diff store@0 store",
            "export store a.npz", "export store a.safetensors", "export store a.snapshot",
            "prune store --keep-last 1",
        ]:
            if words == "numpy?":
                assert "numpy" not in sys.modules
                continue
            sys.argv[1:] = words.split()
            try:
                runpy.run_module("snapshot", run_name="__main__")
            except SystemExit as exit:
                assert exit.code == words.startswith("diff"), words
        print({path: array.shape for path, array in snapshot.arrays("store").items()})
        print(sorted({"ray", "torch", "users_code", "cloudpickle"} & sys.modules.keys()))
    """
    run_script(tmp_path, saving)
    *_, arrays, imported = run_script(tmp_path, reading).splitlines()
    assert arrays == "{'[1]': (2,), '[0].model.weight': (2, 2), '[0].model.bias': (2,)}"
    assert imported == "[]" and not (tmp_path / "sprung").exists()


def command(*arguments):
    return [sys.executable, "-m", "snapshot", *map(str, arguments)]


def test_a_reader_that_has_left(saved):
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run(
        command("inspect", saved([1])), stdout=write, stderr=subprocess.PIPE, env=environment()
    )
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_ascii_terminal(saved):
    settings = environment(PYTHONIOENCODING="ascii")
    printed = subprocess.check_output(command("inspect", saved(Box(name="é"))), env=settings)
    assert b"`- name" in printed and rb"'\xe9'" in printed


def test_a_terminal_gets_colour_and_progress(saved):
    screen, terminal = pty.openpty()
    settings = environment(TERM="xterm", NO_COLOR="")
    with subprocess.Popen(
        command("verify", saved([1])), stdout=terminal, stderr=terminal, env=settings
    ):
        os.close(terminal)
        shown = b""
        while b"checked" not in shown:
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    assert b"verifying" in shown and b"\x1b[1;32mok" in shown


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    ("redirection", "said"), [(">/dev/full", b"No space left"), (">&-", b"closed")]
)
def test_output_that_cannot_be_written(saved, redirection, said, unbuffered):
    done = subprocess.run(
        ["sh", "-c", f'"$@" {redirection}', "sh", *command("list", saved([1]), "--json")],
        stderr=subprocess.PIPE,
        env=environment(PYTHONUNBUFFERED=unbuffered),
    )
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1), done.stderr
    assert said in done.stderr
