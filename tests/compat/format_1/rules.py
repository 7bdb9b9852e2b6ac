"""What a user's recipes and adapters cover, and the rules themselves."""

import random

from registry import Registrar, rule_for
from tests.compat.format_1.output import save
from tests.compat.subjects import rules


def covered():
    sizes, generator = [1, 2], random.Random(1)
    solver, link = rules.make_solver(sizes, generator=generator), rules.Link()
    solver.weights[:] = [1, 2, 3]
    sizes.append(100)
    link.itself, link.handle = link, rules.Handle(7)
    return {
        "solver": solver,
        "sizes": sizes,
        "generator": generator,
        "link": link,
        "scaled": rules.make_class(2)(),
        "function": rules.make_function(3),
    }


def themselves():
    own = Registrar("tests.compat.own")
    own.label = "mine"
    return {
        "registrar": rules.registrar,
        "own": own,
        "recipe": rule_for(rules.make_solver([1])),
        "adapter": rule_for(rules.Handle(0)),
        "factory": rules.make_solver,
    }


def write():
    save("rules", covered() | themselves())
