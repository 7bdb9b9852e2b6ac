"""Each constructor and built-in adapter is in the bytes of some fixture, of whichever format."""

from tests.compat import internals, stored

NEVER_STORED = {
    "refused": "a save that writes it fails",
    "snapshot.cpprb:MPReplayBuffer": "its adapter only refuses",
    "snapshot.distributed:PreparedDataLoader": "only a machine with a GPU can write it",
}
NEVER_STORED |= dict.fromkeys(
    [
        "snapshot.optuna:GrpcStorageProxy",
        "snapshot.optuna:JournalStorage",
        "snapshot.optuna:RDBStorage",
        "snapshot.pymunk:Space",
        "snapshot.tensordict:LazyStackedTensorDictStore",
        "snapshot.tensordict:PersistentTensorDict",
        "snapshot.tensordict:TensorDictStore",
    ],
    "its adapter only warns",
)


def snapshots():
    return [stored.contents_of(path) for path in stored.fixtures() if path.suffix != ".pickle"]


def test_every_constructor_has_a_fixture():
    used = set().union(*(contents.constructors for contents in snapshots()))
    assert internals.constructors() - NEVER_STORED.keys() == used


def test_every_built_in_adapter_has_a_fixture():
    used = {key for one in snapshots() for key in one.rules if key.startswith("snapshot.")}
    adapters = internals.built_in_adapters() | {"snapshot.torchrl:ReplayBuffer"}
    assert adapters - NEVER_STORED.keys() == used


def test_what_is_excused_exists():
    assert NEVER_STORED.keys() <= internals.constructors() | internals.built_in_adapters()
