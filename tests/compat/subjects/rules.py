"""A user's recipes and adapters."""

import numpy as np

from registry import Registrar

registrar = Registrar("tests.compat")

solvers_made = []


class Native:
    def __reduce__(self):
        raise TypeError("only a rule can save this")


class Solver(Native):
    def __init__(self, sizes, offset):
        self.weights, self.offset = np.zeros(sum(sizes)), offset


@registrar.recipe(
    get_state=lambda solver: {"weights": solver.weights},
    set_state=lambda solver, state: np.copyto(solver.weights, state["weights"]),
    version=2,
)
def make_solver(sizes, *, generator=None):
    solvers_made.append(sum(sizes))
    return Solver(sizes, generator and generator.random())


@registrar.recipe
def make_class(gain):
    class Scaled:
        def apply(self, value):
            return gain * value

    return Scaled


@registrar.recipe
def make_function(gain):
    return lambda value: gain * value


class Handle(Native):
    def __init__(self, number):
        self.number = number


class Link(Native):
    """Its state may lead back to it."""


registrar.adapter(Handle, get_state=lambda handle: handle.number, rebuild=Handle)
registrar.adapter(
    Link,
    get_state=lambda link: dict(vars(link)),
    allocate=lambda cls: cls.__new__(cls),
    set_state=lambda link, state: vars(link).update(state),
    subclasses=True,
)
