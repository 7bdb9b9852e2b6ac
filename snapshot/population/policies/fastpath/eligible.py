"""The one gate of the fast path.

The shortcuts take an object's attributes for its whole state. A recipe, an adapter, a declaration
or a pickling method may know better: an integer may be a handle to weights in a C library. So a
policy with any of these anywhere in its graph goes through the codec, which asks them.

No answer is cached, because a class can be given any of these at any time.
"""

import copyreg
from types import SimpleNamespace

from registry import index, products
from registry.declarations import is_declared
from snapshot.codec.code.by_name import CONSTANTS
from snapshot.population.policies.fastpath.structure import Scan, Structure, kind_of, scan_graph

_PICKLING_METHODS = frozenset(
    {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}
    | {"__getnewargs__", "__getnewargs_ex__"}
)
_TORCH_PACKAGES = ("torch.nn.modules.", "torch.optim.", "torch._dynamo.mutation_guard")
"""Their pickling methods hide no state: they fill in attributes that an older torch lacked. The
last wraps that of `Module` once anything has been compiled."""
_OPTIMIZER_ADAPTER = "snapshot.torch:Optimizer"
"""Its state is the optimizer's attributes."""


def scan_if_eligible(policy: object) -> Scan | None:
    """None if the policy must go through the codec."""
    scan = scan_graph(policy)
    return scan if scan is not None and is_eligible(scan.structure) else None


def is_eligible(structure: Structure) -> bool:
    """Whether a scan sees all the state of a graph with this structure, by today's rules."""
    index.wake()
    return not (
        structure.has_products
        or any(map(products.origin_of, structure.code))
        or any(map(_may_hide_state, structure.classes))
        or structure.keys & _PICKLING_METHODS  # One that was assigned to an instance.
    )


def _may_hide_state(cls: type) -> bool:
    adapter = index.adapter_for(cls)
    return (
        (adapter is not None and adapter.key != _OPTIMIZER_ADAPTER)
        or (cls in copyreg.dispatch_table and cls is not complex)
        or cls in CONSTANTS
        or is_declared(cls)
        or (kind_of(cls) == "instance" and cls is not SimpleNamespace and _pickles_itself(cls))
    )


def _pickles_itself(cls: type) -> bool:
    for base in cls.__mro__[:-1]:
        for name in vars(base).keys() & _PICKLING_METHODS:
            if not str(getattr(vars(base)[name], "__module__", "")).startswith(_TORCH_PACKAGES):
                return True
    return False
