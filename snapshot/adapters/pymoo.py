"""pymoo's `CMAES`, which keeps its search in a running Python generator, and pickles without it."""

from typing import Any

from pymoo.algorithms.soo.nonconvex.cmaes import CMAES

from registry import Registrar
from snapshot.adapters.support.inexact import warn_of

registrar = Registrar("snapshot.pymoo")


def _search(algorithm: Any) -> str | None:
    if getattr(vars(algorithm).get("es"), "gi_frame", None) is None:
        return None
    return (
        "its search is a running Python generator, so a loaded one cannot continue: use ask() and "
        "tell() of cma.CMAEvolutionStrategy, which is exact"
    )


warn_of(registrar, CMAES, _search)
