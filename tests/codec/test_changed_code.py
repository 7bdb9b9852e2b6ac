"""Code that changed between a save and a load, in one process. Actors have a file of their own."""

import subprocess
import sys

import pytest

import snapshot
from registry import Registrar
from tests.codec.trips import loaded, stored, trip
from tests.processes import environment, run_script

HERE = __name__


class Outer:
    class Inner:
        pass


class Moved:
    class Inner:
        pass


class Gadget:
    def __init__(self, state=None):
        self.state = state


def make_gadget():
    return Gadget()


def define(kind, **options):
    """One edition of a rule for `Gadget`. Returns what makes one."""
    registrar = Registrar(f"tests.changed.{kind}")
    get_state = lambda gadget: gadget.state  # noqa: E731
    if kind == "recipe":
        set_state = Gadget.__init__
        return registrar.recipe(get_state=get_state, set_state=set_state, **options)(make_gadget)
    registrar.adapter(Adapted, get_state=get_state, rebuild=Adapted, **options)
    return Adapted


class Adapted(Gadget):
    pass


@pytest.mark.parametrize("kind", ["recipe", "adapter"])
def test_a_rule_whose_version_rose_or_fell(kind):
    gadget = define(kind, version=2)()
    gadget.state = "old"
    saved = stored(gadget)
    define(kind, version=3, migrate=lambda state, version: (state, version))
    assert loaded(*saved).state == ("old", 2)
    define(kind, version=3)
    with pytest.raises(snapshot.RestoreError, match="version 2, now 3: give it migrate="):
        loaded(*saved)
    define(kind, version=3, migrate=lambda state, version: None)
    with pytest.raises(snapshot.RestoreError, match="must return the new state"):
        loaded(*saved)
    define(kind, version=1)
    with pytest.raises(snapshot.RestoreError, match="has the older version 1"):
        loaded(*saved)


def test_a_class_whose_version_rose_or_fell(tmp_path):
    script = """
        import sys, snapshot

        @snapshot.serializable(version=int(sys.argv[1]))
        class Walker:
            if "migrates" in sys.argv:
                @staticmethod
                def migrate_state(state, version):
                    return {"speed": state["pace"], "was": version}

        if "save" in sys.argv:
            walker = Walker()
            walker.pace = 3
            snapshot.save([walker], "s")
        try:
            print(vars(snapshot.load("s")[0]))
        except snapshot.RestoreError as error:
            print(error)
    """
    assert run_script(tmp_path, script, 2, "save", "migrates") == "{'pace': 3}\n"
    assert run_script(tmp_path, script, 3, "migrates") == "{'speed': 3, 'was': 2}\n"
    assert "Walker   saved at version 2, now 3: add migrate_state" in run_script(
        tmp_path, script, 3
    )
    assert "has the older version 1" in run_script(tmp_path, script, 1, "migrates")


@pytest.mark.parametrize("new", [Moved, f"{HERE}:Moved"])
def test_a_renamed_class_takes_its_members_along(new):
    values = trip([Outer(), Outer.Inner()], renames={f"{HERE}:Outer": new})
    assert list(map(type, values)) == [Moved, Moved.Inner]


@pytest.mark.parametrize(
    ("renames", "error", "message"),
    [
        ([], TypeError, "must be a dict"),
        ({Outer: Moved}, TypeError, "keys of renames"),
        ({"Outer": Moved}, ValueError, "names a module"),
        ({f"{HERE}:Outer": "Moved"}, ValueError, 'object or "module:Name"'),
        ({f"{HERE}:Outer": f"{HERE}:Typo"}, snapshot.RestoreError, "renamed to .*:Typo"),
    ],
)
def test_mistaken_renames(renames, error, message):
    with pytest.raises(error, match=message):
        trip(Outer(), renames=renames)


def test_moved_modules_and_recipes_come_in_one_error_that_renames_mend(tmp_path):
    library = (
        "import registry\n"
        "class Net: pass\n"
        "@registry.Registrar('lab').recipe\n"
        "def make_net(): return Net()\n"
        "@registry.Registrar('lab').recipe\n"
        "def {}(): return Net()\n"
    )
    (tmp_path / "old").mkdir()
    (tmp_path / "old/nets.py").write_text(library.format("make_small"))
    saving = """
        import snapshot
        from old.nets import *
        def reward(): pass
        snapshot.save([Net(), make_net(), make_small(), reward], "s")
    """
    run_script(tmp_path, saving)
    (tmp_path / "old").rename(tmp_path / "new")
    (tmp_path / "new/nets.py").write_text(library.format("make_tiny"))
    loading = """
        import snapshot
        try:
            snapshot.load("s")
        except snapshot.RestoreError as error:
            print(*(line.split()[0] for line in str(error).splitlines()[:-1]))
        renames = {"old": "new", "lab:make_small": "new.nets:make_tiny", "__main__:reward": abs}
        snapshot.save(snapshot.load("s", renames=renames), "s")
        print(*(type(value).__module__ for value in snapshot.load("s")))
    """
    assert run_script(tmp_path, loading).splitlines() == [
        "4 __main__:reward old.nets:Net lab:make_net lab:make_small",
        "new.nets new.nets new.nets builtins",
    ]


def test_bytecode_of_another_python_never_runs(tmp_path):
    saving = """
        import sys, numpy, snapshot
        real, sys.version_info = sys.version_info, (3, 99)
        import snapshot.stream_format.header
        sys.version_info = real
        first = lambda: "old"
        def make():
            class Local:
                def method(self): pass
            return Local()
        snapshot.save({"first": first, "local": make(), "weights": numpy.arange(3)}, "s")
    """
    run_script(tmp_path, saving)
    with pytest.raises(snapshot.RestoreError, match=r"__main__:<lambda>@6 +.* cpython-3\.99"):
        snapshot.load(tmp_path / "s")
    renames = {"__main__:<lambda>": make_gadget, "__main__:make.<locals>.Local": Gadget}
    again = snapshot.load(tmp_path / "s", renames=renames)
    assert again["first"] is make_gadget and make_gadget.__name__ == "make_gadget"
    assert type(again["local"]) is Gadget and not hasattr(Gadget, "method")
    assert again["weights"].tolist() == [0, 1, 2]


def test_one_of_several_lambdas_is_renamed_by_its_line():
    pair = [
        lambda: 1,
        lambda: 2,
    ]
    name = f"{HERE}:{pair[0].__qualname__}"
    with pytest.raises(snapshot.RestoreError, match="rename each with its @line"):
        trip(pair, renames={name: int})
    renames = {f"{name}@{pair[1].__code__.co_firstlineno}": int}
    assert [function() for function in trip(pair, renames=renames)] == [1, 0]


def test_classes_of_the_prompt_may_be_defined_again(tmp_path):
    def session(text):
        command = [sys.executable, "-i", "-q"]
        options = {"cwd": tmp_path, "env": environment(), "capture_output": True, "text": True}
        done = subprocess.run(command, input=text, timeout=120, **options)
        assert "Error" not in done.stderr, done.stderr
        return done.stdout.split()

    cell = "class Walker:\n    def edition(self): return {}\n\n"
    show = "again = snapshot.load('s')\nprint(again.edition(), type(again) is Walker)\n"
    first = f"import snapshot\n{cell.format(1)}old = Walker()\n{cell.format(2)}"
    assert session(f"{first}info = snapshot.save(old, 's')\n{show}") == ["2", "True"]
    assert session(f"import snapshot\n{cell.format(3)}{show}") == ["3", "True"]
