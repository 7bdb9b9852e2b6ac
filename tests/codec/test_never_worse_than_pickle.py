"""Whatever pickle or cloudpickle restores correctly, a snapshot restores correctly."""

import copyreg
import dataclasses
import enum
import functools
import importlib
import pickle
import threading
import types

import cloudpickle
import numpy as np
import pytest

import snapshot
from tests.codec import generated_classes
from tests.codec.generated_classes import PRELUDE, instances, observe
from tests.codec.trips import problems, stored_bytes, trip
from tests.processes import run_script

SEEDS = range(1200)


def generated(seeds, namespace):
    """Runs the classes that Python accepts and can make, and yields each with its source."""
    exec(PRELUDE, namespace)
    for seed in seeds:
        try:
            exec(text := generated_classes.source(seed), namespace)
            instances(namespace[f"Made{seed}"])
        except (TypeError, AttributeError, ValueError):
            continue
        yield seed, text


def restores(library, value):
    try:
        return observe(library.loads(library.dumps(value, 5))) == observe(value)
    except Exception:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("library", [pickle, cloudpickle], ids=["by name", "by value"])
def test_generated_classes(tmp_path, monkeypatch, library):
    namespace = {"__name__": "__main__"}
    sources = dict(generated(SEEDS if library is pickle else SEEDS[:400], namespace))
    if library is pickle:
        (tmp_path / "made.py").write_text("".join([PRELUDE, *sources.values()]))
        monkeypatch.syspath_prepend(tmp_path)
        namespace = vars(importlib.import_module("made"))
    values = {
        (seed, number): value
        for seed in sources
        for number, value in enumerate(instances(namespace[f"Made{seed}"]))
        if restores(library, value)
    }
    assert len(values) > len(sources)
    snapshot.save(values, tmp_path / "saved")
    script = """
        import pickle, snapshot
        from tests.codec.generated_classes import observe

        print(pickle.dumps({k: observe(v) for k, v in snapshot.load("saved").items()}).hex())
    """
    seen = pickle.loads(bytes.fromhex(run_script(tmp_path, script)))
    for key, value in values.items():
        assert seen[key] == observe(value), sources[key[0]]


@dataclasses.dataclass(frozen=True, slots=True)
class Schedule:
    rate: float
    steps: int

    def __setstate__(self, state):
        for name, value in zip(("rate", "steps"), state, strict=True):
            object.__setattr__(self, name, value)


def test_a_frozen_dataclass_gets_the_list_that_its_setstate_expects():
    assert trip(Schedule(0.1, 5)) == Schedule(0.1, 5)


class Mode(enum.Flag):
    NONE = 0
    TRAIN = 1
    HIGH = 6
    EVAL = 8


class Open(enum.IntFlag):
    READ = 1
    WIDE = 6


class Labelled(enum.Enum):
    FIRST = 1
    name = enum.property(lambda self: "not its name")


@pytest.mark.parametrize(
    "member",
    [
        *(Mode.TRAIN | Mode.HIGH, Mode.TRAIN | Mode.EVAL, ~Mode.TRAIN, Mode(0), Mode.HIGH),
        *(Open(0), Open(7), Open(3), Open(65), Open(64), ~Open.READ, Labelled.FIRST),
    ],
    ids=lambda member: f"{type(member).__name__}-{member._value_}",
)
def test_members_of_enums(member):
    assert trip(member) is member


class Abort(SystemExit):
    def __init__(self, message):
        super().__init__(message)
        self.code = 2


class Undecodable(UnicodeDecodeError):
    def __init__(self, data):
        super().__init__("ascii", data, 0, 1, "bad")
        self.args = (data,)


class Missing(AttributeError):
    def __init__(self, key):
        super().__init__(key, name=key, obj=threading.Thread())


@snapshot.serializable(transient=["lock"])
class Declared(Exception):
    __slots__ = ("lock", "step")

    def __init__(self, step):
        self.step, self.lock = step, threading.Thread()


def test_exceptions_keep_what_lies_outside_their_dict():
    errors = [np.exceptions.AxisError(3, 2), Abort("why"), Undecodable(b"x"), Missing("k")]
    axis, abort, _, missing = again = trip(errors)
    assert [(str(each), each.args) for each in again] == [(str(e), e.args) for e in errors]
    assert (axis.axis, abort.code, missing.name) == (3, 2, "k")
    declared = trip(Declared(7))
    assert (declared.step, declared.lock) == (7, None)


class Symbol(str):
    table: dict = {}  # noqa: RUF012

    def __new__(cls, text):
        return cls.table.setdefault(text, super().__new__(cls, text))


class Settings(dict):
    only = None

    def __new__(cls):
        cls.only = super().__new__(cls) if cls.only is None else cls.only
        return cls.only


def test_an_instance_that_its_class_hands_out_again_is_not_made_twice():
    assert trip(Symbol("a")) is Symbol("a")
    assert trip(Settings()) is Settings()


class Genomes(np.ndarray):
    pass


def test_a_slice_of_an_object_array_takes_only_its_own_elements():
    archive = np.array([f"genome {n}" for n in range(20_000)], object)
    archive[-1] = (n for n in range(3))
    assert not problems(archive[:2]) and stored_bytes(archive[:2]) < 1000
    first, second = trip([archive[:3], archive[2:6:2]])
    first[2] = "changed"
    assert second.tolist() == ["changed", "genome 4"]


@pytest.mark.parametrize("order", [1, -1])
def test_an_object_array_and_its_views_overlap_in_either_order(order):
    whole = np.array([[1, "a"], [None, [2]]], object)
    row = whole[1]
    row.flags.writeable = False
    whole, row, column = trip(trip([whole, row, whole[:, 0]][::order]))[::order]
    whole[1, 0] = "changed"
    assert (row.tolist(), column.tolist()) == (["changed", [2]], [1, "changed"])
    assert not row.flags.writeable


def test_subclasses_of_object_arrays():
    genomes = np.array([1, None]).view(Genomes).copy()
    genomes[1], genomes.age = [genomes], 3
    masked = np.ma.masked_equal(np.arange(3), 1).astype(object)
    genomes, head, again = trip([genomes, genomes[:1], masked])
    head[0] = 5
    assert (genomes[0], genomes.age, again.tolist()) == (5, 3, [0, None, 2])
    assert genomes[1][0] is genomes


def guarded(method):
    thread = threading.Thread()

    def step(self):
        return method(self) if thread else None

    return step


class Callable:
    __name__ = "call"

    def __get__(self, obj, cls):
        return self if obj is None else types.MethodType(self, obj)

    def __call__(self, obj):
        return "called"

    def __reduce__(self):
        raise TypeError("only its class knows it")


class Stepper:
    step = guarded(lambda self: "stepped")
    call = Callable()


def test_a_bound_method_goes_by_its_class_if_its_function_has_no_name():
    step, call = trip([Stepper().step, Stepper().call])
    assert (step(), call()) == ("stepped", "called")


class Kind(type):
    def __eq__(cls, other):
        return isinstance(other, Kind) and cls.__name__ == other.__name__


class Unhashable(type):
    __hash__ = None


class Named(metaclass=Unhashable):
    pass


class Registered(np.ndarray):
    pass


def make_kind(name):
    return Kind(name, (), {})


def test_copyreg_comes_first(monkeypatch):
    monkeypatch.setitem(copyreg.dispatch_table, Kind, lambda cls: (make_kind, (cls.__name__,)))
    monkeypatch.setitem(copyreg.dispatch_table, Registered, lambda _: (str, ("registered",)))
    assert trip([make_kind("A"), np.zeros(1).view(Registered)]) == [make_kind("A"), "registered"]


def test_odd_classes():
    assert trip(Named) is Named
    loose = type("Loose", (), {"__module__": None})()
    loose.size = 3
    assert vars(trip(loose)) == {"size": 3}


def test_code_by_value_in_a_new_process(tmp_path):
    def make():
        import wsgiref.util
        import xml.dom.minidom

        def scheme(package=wsgiref):
            return package.util.guess_scheme({})

        return lambda: (xml.dom.minidom.parseString("<a/>").firstChild.tagName, scheme())

    module = types.ModuleType("made_at_run_time")
    exec("rate = 2\ndef double(n): return rate * n", vars(module))
    snapshot.save([make(), module, functools.partial(module.double, 4)], tmp_path / "saved")
    script = """
        import snapshot

        parse, module, eight = snapshot.load("saved")
        print(*parse(), module.__name__, module.double(3), eight())
    """
    assert run_script(tmp_path, script) == "a http made_at_run_time 6 8\n"


def test_a_class_that_its_metaclass_pickles_as_a_call_need_not_exist_at_the_load(tmp_path):
    (tmp_path / "creator.py").write_text(
        "import copyreg\n"
        "class Meta(type): pass\n"
        "def create(name, weight):\n"
        "    globals()[name] = Meta(name, (list,), {'weight': weight, '__module__': __name__})\n"
        "    return globals()[name]\n"
        "copyreg.pickle(Meta, lambda cls: (create, (cls.__name__, cls.weight)))\n"
    )
    program = """
        import creator, snapshot

        store = snapshot.Store("run")
        members = store.load_or(lambda: [creator.create("Individual", 3)([1, 2])])
        store.save(members)
        kept = creator.Individual
        print(members, members[0].weight, type(members[0]) is type(store.load()[0]) is kept)
    """
    assert run_script(tmp_path, program) == run_script(tmp_path, program) == "[[1, 2]] 3 True\n"
