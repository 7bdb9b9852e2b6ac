"""Classes made from a seed, which mix built-in bases, slots and each way to customize pickling.

They are written as source, so that they have names in any process that runs it.
"""

import collections
import random
import textwrap

import numpy as np

from registry.attributes import every_attribute

PRELUDE = """
import collections, copyreg, dataclasses, types
import numpy as np

def remake(cls, *args):
    return cls(*args)

def put(obj, **attributes):
    for name, value in attributes.items():
        object.__setattr__(obj, name, value)

def put_state(obj, state):
    put(obj, **state)

def given(obj):
    return {name: getattr(obj, name) for name in "abc" if hasattr(obj, name)}
"""

# For each base, what its `__new__` or its `__init__` is given.
BY_NEW = {
    "tuple": "[a, b]",
    "frozenset": "[a]",
    "int": "a",
    "float": "a",
    "complex": "a",
    "str": "a",
    "bytes": "a",
}
BY_INIT = {
    "object": "",
    "list": "[a, b]",
    "dict": "{a: b}",
    "set": "[a]",
    "bytearray": "a",
    "collections.OrderedDict": "{a: b}",
    "collections.defaultdict": "list, {a: b}",
    "collections.deque": "[a, b], 5",
    "collections.Counter": "[a, a]",
    "collections.UserDict": "{a: b}",
    "types.SimpleNamespace": "",
    "Exception": "a, b",
    "SystemExit": "a",
    "StopIteration": "a",
    "OSError": "a, 'why'",
    "ImportError": "a, name='m'",
    "SyntaxError": "a",
}
ARRAYS = {"numbers": "np.arange(a)", "objects": "np.array([a, None, 'x'], object)"}
FIELDS = ("args", "code", "value", "errno", "filename", "name", "msg", "lineno")
FIELDS += ("maxlen", "default_factory")

PICKLING = {
    "dict state": """
        def __getstate__(self): return given(self)
        def __setstate__(self, state): put(self, **state)
    """,
    "tuple state": """
        def __getstate__(self): return tuple(given(self).values())
        def __setstate__(self, state): put(self, **dict(zip("abc", state)))
    """,
    "getstate": "def __getstate__(self): return object.__getstate__(self)",
    "no state": "def __getstate__(self): return None",
    "setstate": """
        def __setstate__(self, state):
            if type(state) is list:
                state = dict(zip("ab", state))
            for part in state if type(state) is tuple else [state]:
                put(self, **(part or {}))
    """,
    "reduce": "def __reduce__(self): return remake, (type(self), self.a, self.b)",
    "reduce with state": "def __reduce__(self): return type(self), (self.a, self.b), given(self)",
    "reduce with setter": """
        def __reduce_ex__(self, protocol):
            return type(self), (self.a, self.b), given(self), None, None, put_state
    """,
    "super reduce": "def __reduce_ex__(self, protocol): return super().__reduce_ex__(protocol)",
    "getnewargs": "def __getnewargs__(self): return self.a, self.b",
    "getnewargs_ex": "def __getnewargs_ex__(self): return (self.a,), {'b': self.b}",
}
OTHERS = [
    "def __hash__(self): return hash(self.a)",
    "def __getattr__(self, name): raise AttributeError(name)",
    "def __setattr__(self, name, value): object.__setattr__(self, name, value)",
    "def __bool__(self): return False",
]


def _constructor(base, draw):
    if base in ARRAYS:
        made = f"{ARRAYS[base]}.view(cls){draw.choice(['', '.copy()'])}"
    elif base in BY_NEW:
        made = f"{base}.__new__(cls, {BY_NEW[base]})"
    else:
        own = {"SystemExit": "code", "StopIteration": "value", "OSError": "filename"}
        field = f", {(own | {'SyntaxError': 'lineno'}).get(base, 'c')}=7" * draw.randrange(2)
        call = f"{base}.__init__(self, {BY_INIT[base]})" if draw.random() < 0.9 else "pass"
        return f"def __init__(self, a=3, b=None):\n    {call}\n    put(self, a=a, b=b{field})"
    lines = ["def __new__(cls, a=3, b=None):", f"self = {made}", "put(self, a=a, b=b)"]
    return "\n    ".join([*lines, "return self"])


def _class(name, base, members, decorator=""):
    body = "\n".join(textwrap.dedent(member).strip() for member in members) or "pass"
    return f"{decorator}\nclass {name}({base}):\n{textwrap.indent(body, '    ')}\n"


def source(seed):
    """Defines `Made{seed}`, which takes `a` and `b`. Python may refuse some of the mixtures."""
    draw = random.Random(seed)
    base = draw.choice([*BY_NEW, *BY_INIT, *ARRAYS, *["object"] * 6])
    parent, child, decorator = [], [], ""
    if base in ("object", "list", "Exception") and draw.random() < 0.6:
        options = {name: draw.random() < 0.6 for name in ("frozen", "slots", "eq")}
        decorator = f"@dataclasses.dataclass(**{options})"
        parent += ["a: int = 3", "b: object = None"]
    else:
        parent.append(_constructor(base, draw))
        if base not in ("tuple", "int", "bytes") and draw.random() < 0.5:
            parent.append(f"__slots__ = {draw.choice(['a b c', 'a __dict__', 'b c']).split()}")
    if base not in ("tuple", "int", "bytes") and draw.random() < 0.5:
        child.append(f"__slots__ = {draw.choice(['', 'd', '__e']).split()}")
    ways = draw.sample(sorted(PICKLING), draw.choice([0, 0, 1, 1, 1, 2]))
    for member in [*map(PICKLING.get, ways), *draw.sample(OTHERS, draw.randrange(2))]:
        draw.choice([parent, child]).append(member)
    text = _class(f"Base{seed}", "np.ndarray" if base in ARRAYS else base, parent, decorator)
    text += _class(f"Made{seed}", f"Base{seed}", child)
    if draw.random() < 0.05:
        text += f"copyreg.pickle(Made{seed}, lambda obj: (remake, (type(obj), obj.a, obj.b)))\n"
    return text


def instances(cls):
    """A fresh one, one that has changed since it was made, and one on a cycle."""
    fresh, changed, cyclic = cls(3, ["b"]), cls(4, ["b"]), cls(5, [])
    for name in ("c", "d", f"_{cls.__name__}__e"):
        if hasattr(changed, "__dict__") or hasattr(cls, name):
            object.__setattr__(changed, name, name)
    cyclic.b.append(cyclic)
    return [fresh, changed, cyclic]


def observe(value, holders=()):
    """All that there is to see of it, as plain data."""
    if any(value is holder for holder in holders):
        return f"holder {[holder is value for holder in holders].index(True)}"
    holders, cls = (*holders, value), type(value)
    seen = {"type": cls.__name__}
    if isinstance(value, np.ndarray):
        seen["elements"] = np.asarray(value).tolist(), value.dtype.str
    elif isinstance(value, dict):
        seen["items"] = [observe(item, holders) for item in dict.items(value)]
    elif isinstance(value, list | tuple | set | frozenset | collections.deque):
        seen["items"] = [observe(item, holders) for item in value]
    for base in (int, float, complex, str, bytes, bytearray):
        if isinstance(value, base):
            seen["value"] = base.__repr__(value)
    if cls.__name__.startswith("Made"):
        fields = {name: getattr(value, name) for name in FIELDS if hasattr(cls, name)}
        for name, member in (fields | every_attribute(value)).items():
            seen[f".{name}"] = observe(member, holders)
    return seen
