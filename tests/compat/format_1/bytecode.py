"""Code that is saved by value, in a snapshot and by cloudpickle."""

import enum
import threading

import cloudpickle

import snapshot
from registry import Registrar, rule_for
from tests.compat.format_1.output import dump, save
from tests.compat.subjects import objects, rules


def closures():
    count = 10

    def add(amount=1):
        nonlocal count
        count += amount
        return count

    add.label = "adds"
    script = {"__name__": "script", "GAIN": 4}
    return {
        "add": add,
        "read": lambda: count,
        "with globals": eval("lambda value: GAIN * value", script),
        "code": compile("6 * 7", "<text>", "eval"),
    }


def local_classes():
    @snapshot.serializable(transient=["cache"])
    class Local(objects.Holder):
        def __getstate__(self):
            return {**vars(self), "own_getstate": True}

        def doubled(self):
            return 2 * self.number

    class Mode(enum.Enum):
        FAST = 1

    instance = Local(number=4, cache="not saved", lock=threading.Lock())
    return {"instance": instance, "mode": Mode.FAST}


def run_time_rules(name):
    """No import registers these, so a pickle has to carry them."""
    registrar = Registrar(f"tests.compat.{name}")

    @registrar.recipe
    def make_box(number):
        return objects.Plain(number=number)

    class Token:
        def __init__(self, number):
            self.number = number

    registrar.adapter(Token, get_state=lambda token: token.number, rebuild=Token)
    return make_box, Token


def write():
    save("bytecode", closures() | local_classes())
    dump("bytecode-local-classes", local_classes(), cloudpickle.dumps)
    made = {"class": rules.make_class(2), "function": rules.make_function(3)}
    dump("bytecode-products", made, cloudpickle.dumps)

    make_box, token = run_time_rules("cloudpickled")
    found = {"factory": make_box, "recipe": rule_for(make_box(0)), "adapter": rule_for(token(0))}
    dump("bytecode-rules", found, cloudpickle.dumps)

    make_box, token = run_time_rules("carried")
    dump("bytecode-carried-rules", objects.Holder(box=make_box(5), token=token(6)))
