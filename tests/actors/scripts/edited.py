"""
Runs twice: with `save`, and then under another name with `load` and the checks. In between, every
string literal `old` is changed to `new`, which tells today's code from the code that was saved.
"""

import collections
import enum
import functools
import socket
import sys
import typing

import ray

import snapshot
from tests.actors.scripts.checks import run_here, run_inside

# A remote function, and an actor class that knows nothing of snapshots.


@ray.remote(num_cpus=0)
def task():
    return "old"


def check_a_remote_function_is_todays():
    assert loaded()["task"] is task


def point():
    return collections.namedtuple("Point", "x")(1)


@ray.remote(num_cpus=0)
class Plain:
    def __init__(self, held):
        self.held, self.task, self.callback = held, task, self.word

    def word(self):
        return "old"

    def check_a_plain_actors_bound_method_is_todays(self):
        assert self.callback() == "new"
        assert self.callback == self.word

    def check_a_remote_function_in_an_actor_is_todays(self):
        assert ray.get(self.task.remote()) == "new"

    def check_a_namedtuple_made_in_a_function_comes_back(self):
        assert repr(self.held) == "Point(x=1)"


# An actor class inside another class.


class Outer:
    @snapshot.actor(num_cpus=0)
    class Nested:
        class Done(Exception):
            pass

        def __init__(self, first=True):
            self.callback, self.callback_of_class = self.word, self.word_of_class
            self.error = self.Done()
            self.twin = first and type(self)(first=False)

        def word(self):
            return "old"

        @classmethod
        def word_of_class(cls):
            return "old"

        @staticmethod
        def early():
            return "usable"

        def check_a_nested_actors_bound_methods_are_todays(self):
            assert self.callback() == self.twin.callback() == "new"

        def check_a_nested_actors_class_methods_are_todays(self):
            assert self.callback_of_class() == self.twin.callback_of_class() == "new"

        def check_a_second_instance_in_an_actor_has_the_actors_class(self):
            assert type(self.twin) is type(self)

        def check_an_exception_class_inside_an_actor_class_is_todays(self):
            assert isinstance(self.error, self.Done)


def check_a_static_method_of_an_actor_class_needs_no_cluster():
    assert Outer.Nested.early() == "usable"
    assert not ray.is_initialized()


# A class that is made an actor class by a call, and is used as an ordinary class too.


class Foreign:
    def __init__(self):
        self.conn = socket.socket()


def check_a_class_made_an_actor_by_a_call_keeps_its_transient_attributes_out():
    assert ray.get(loaded()["foreign"].__ray_call__.remote(lambda self: self.conn)) is None


def check_an_ordinary_instance_of_that_class_keeps_the_ordinary_class():
    assert type(loaded()["local"]) is Foreign


# The script's functions, wrappers and small classes, as an actor holds them.

UNSET, SCALE = object(), 1
Mode = enum.Enum("NotItsName", "on off")


class Step(typing.NamedTuple):
    reward: float


def negated(function):
    def wrapper(*args):
        return -function(*args)

    return wrapper


def doubled(function, factor=2):
    @functools.wraps(function)
    def wrapper(*args):
        return factor * function(*args)

    return wrapper


def scaled(number):
    return SCALE * number


@doubled
def word():
    return "old"


louder = doubled(word.__wrapped__, 5)


@snapshot.actor(num_cpus=0)
class Keeper:
    class Step(typing.NamedTuple):
        action: int

    def early(self):
        """Brings another function named `word` into the actor, ahead of the real one."""
        return louder()

    def __init__(self):
        self.mode = Mode.off
        self.wrapped_function, self.wrapped_method = doubled(scaled), doubled(self.scaled)
        self.decorated_method = self.loss
        self.function, self.decorated_function = scaled, word
        self.method, self.static_method = self.scaled, self.static
        self.sentinel = UNSET
        self.wrapped_twice = doubled(word)
        self.submit = task.remote
        self.steps = [Step(1), self.Step(2)]

    def after_restore(self):
        global SCALE
        SCALE = 10

    def scaled(self, number):
        return SCALE * number

    @staticmethod
    def static():
        return "old"

    @negated
    def loss(self, number):
        return number

    def check_a_function_is_the_actors_own(self):
        assert self.function is scaled

    def check_a_decorated_function_is_not_taken_for_its_namesake(self):
        assert self.decorated_function is word
        assert self.decorated_function() == 2 * "new"

    def check_a_bound_method_is_the_actors_own(self):
        assert self.method == self.scaled

    def check_a_static_method_is_the_actors_own(self):
        assert self.static_method is self.static

    def check_a_sentinel_keeps_its_identity(self):
        assert self.sentinel is UNSET

    def check_an_enum_known_by_another_name_comes_back(self):
        assert self.mode.name == "off"

    def check_two_namedtuples_of_one_name_stay_apart(self):
        assert [type(step) for step in self.steps] == [Step, self.Step]

    def check_a_wrapper_of_a_function_sees_the_actors_globals(self):
        assert self.wrapped_function(1) == 20

    def check_a_wrapper_of_a_method_sees_the_actors_globals(self):
        assert self.wrapped_method(1) == 20

    def check_a_wrapper_of_a_decorated_function_keeps_both_layers(self):
        assert self.wrapped_twice() == 4 * "new"

    def check_a_method_decorated_without_wraps_keeps_its_decorator(self):
        assert self.decorated_method(1) == -1

    def check_the_remote_attribute_of_a_function_submits_todays(self):
        assert ray.get(self.submit()) == "new"


def save():
    snapshot.save([Keeper.remote(), Keeper.remote()], "keepers")
    graph = {
        "task": task,
        "plain": Plain.remote(point()),
        "nested": Outer.Nested.remote(),
        "foreign": snapshot.actor(Foreign, num_cpus=0, transient=["conn"]).remote(),
        "local": Foreign.__new__(Foreign),
    }
    snapshot.save(graph, "graph")


@functools.cache
def loaded(path="graph"):
    return snapshot.load(path)


if __name__ == "__main__":
    run_here(check_a_static_method_of_an_actor_class_needs_no_cluster)
    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    if sys.argv[1] == "save":
        save()
    else:
        run_here(
            check_a_remote_function_is_todays,
            check_a_class_made_an_actor_by_a_call_keeps_its_transient_attributes_out,
            check_an_ordinary_instance_of_that_class_keeps_the_ordinary_class,
        )
        run_inside(Plain, lambda: [loaded()["plain"]])
        run_inside(Outer.Nested, lambda: [loaded()["nested"]])
        run_inside(Keeper, lambda: loaded("keepers"))
