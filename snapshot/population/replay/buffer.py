"""The public class, and how it travels: by address through pickle, by value into a snapshot."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from registry import Refusal, Registrar
from snapshot.core.deadline import DEFAULT_TIMEOUT, TIMEOUT
from snapshot.core.validate import not_negative, whole
from snapshot.population.replay.columns import Array, to_columns, to_indexes, to_priorities
from snapshot.population.replay.lifeline import current_node, ray_is_pickling
from snapshot.population.replay.local import Address, LocalRows
from snapshot.population.replay.schema import parse_schema

if TYPE_CHECKING:
    from snapshot.population.replay.remote import RemoteRows


class SharedReplayBuffer:
    """A ring of `size` transitions that actors and tasks share. Pass it as a plain argument.

    `env_dict` gives each field's "shape" (default 1) and "dtype" (default float32), as in cpprb.
    With `alpha`, a row is sampled in proportion to `(priority + eps) ** alpha`. No call waits
    longer than `timeout` seconds for another process.
    """

    _rows: "LocalRows | RemoteRows | None"

    def __init__(
        self,
        size: int,
        env_dict: Mapping[str, Mapping[str, Any]],
        *,
        alpha: float | None = None,
        seed: int | None = None,
        eps: float = 1e-4,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> None:
        schema = parse_schema(size, env_dict, alpha, eps, timeout)
        rows = LocalRows.create(schema, None if seed is None else whole("seed", seed, least=0))
        self._rows, self._address = rows, rows.address

    def add(self, /, **fields: Any) -> int:
        """Add a row or a batch, and return the index of the first row.

        A prioritized buffer also takes `priorities=`; the default is the highest so far.
        """
        rows = self._open()
        index = rows.add_plain_row(fields)
        if index is not None:
            return index
        given = fields.pop("priorities", None)
        columns = to_columns(self._address.schema, fields)
        return rows.add(columns, None if given is None else to_priorities(given, len(columns[0])))

    def sample(self, batch_size: int, beta: float = 0.4) -> dict[str, Array]:
        """Draw rows with replacement. A prioritized buffer adds "weights" and "indexes"."""
        count = whole("batch_size", batch_size, least=0)
        return self._open().sample(count, not_negative("beta", beta))

    def update_priorities(self, indexes: Any, priorities: Any) -> None:
        indexes = to_indexes(indexes)
        self._open().update_priorities(indexes, to_priorities(priorities, len(indexes)))

    def get_stored_size(self) -> int:
        return self._open().status().stored

    def get_next_index(self) -> int:
        return self._open().status().next_index

    def get_buffer_size(self) -> int:
        return self._address.schema.size

    def get_max_priority(self) -> float:
        return self._open().status().max_priority

    def get_all_transitions(self) -> dict[str, Array]:
        """A copy of every stored row, in the order of their indexes."""
        return self._open().read_all()

    def clear(self) -> None:
        """Forget all rows and priorities, for every holder."""
        self._open().clear()

    def close(self) -> None:
        """Let go of the buffer. Other holders keep it; its memory is freed with the last."""
        self._rows = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        schema = self._address.schema
        names = [field.name for field in schema.fields]
        closed = ", closed" if self._rows is None else ""
        return f"<SharedReplayBuffer of {schema.size} x {names}, alpha={schema.alpha}{closed}>"

    def __getstate__(self) -> tuple[Address, str | None, Any, dict[str, Any]]:
        rows = self._open()
        lifeline = rows.lifeline if ray_is_pickling() else None
        return self._address, rows.node, lifeline, self._own_attributes()

    def __setstate__(self, state: tuple[Address, str | None, Any, dict[str, Any]]) -> None:
        self._address, node, lifeline, attributes = state
        vars(self).update(attributes)
        if node is None or current_node() in (node, None):
            self._rows = LocalRows.attach(self._address)
        else:
            from snapshot.population.replay.remote import RemoteRows

            self._rows = RemoteRows(self._address, node, lifeline)

    def _own_attributes(self) -> dict[str, Any]:
        """Those that a subclass or the user has set."""
        return {k: v for k, v in vars(self).items() if k not in ("_rows", "_address")}

    def _open(self) -> "LocalRows | RemoteRows":
        rows = self._rows
        if rows is None:
            raise ValueError("this SharedReplayBuffer is closed")
        return rows


def _get_state(buffer: SharedReplayBuffer) -> dict[str, Any]:
    if buffer._rows is None:
        raise Refusal("it is closed: drop it, or list it in transient=")
    return {
        "class": type(buffer),
        "settings": buffer._address.schema.settings(),
        "image": buffer._rows.image(TIMEOUT.get()),
        "attributes": buffer._own_attributes(),
    }


def _rebuild(state: dict[str, Any]) -> SharedReplayBuffer:
    rows = LocalRows.create(parse_schema(**state["settings"]), seed=0)
    rows.ring.load(state["image"])
    buffer = object.__new__(state["class"])
    vars(buffer).update(state["attributes"], _rows=rows, _address=rows.address)
    return buffer


Registrar("snapshot.population").adapter(
    SharedReplayBuffer,
    get_state=_get_state,
    rebuild=_rebuild,
    subclasses=True,
    identity=lambda buffer: buffer._address.id.hex(),
)
