"""What the two TensorBoard writers share: each goes on in a new file of the same folder."""

import os
import re
import secrets
from typing import Any

from registry import Registrar

_RESUMED = re.compile(r"\.resumed-[0-9a-f]+$")


def adapt_writer(registrar: Registrar, cls: type, folder: str) -> None:
    """`folder` is the attribute that says where the writer writes."""

    def get_state(writer: Any) -> dict[str, Any]:
        writer.flush()
        where = os.fspath(getattr(writer, folder))
        return vars(writer) | {
            folder: where if "://" in where else os.path.abspath(where),
            # A writer opens its files when it is next used.
            "file_writer": None,
            "all_writers": None,
            # Kept, it would make TensorBoard hide again all that was logged after that step.
            "purge_step": None,
        }

    registrar.adapter(
        cls,
        get_state=get_state,
        allocate=lambda cls: cls.__new__(cls),
        set_state=_set_state,
        subclasses=True,
    )


def _set_state(writer: Any, state: dict[str, Any]) -> None:
    vars(writer).update(state)
    # tensorboardX names a file after the second, and overwrites one that has the same name.
    for name in state.keys() & {"filename_suffix", "_filename_suffix"}:
        setattr(writer, name, f"{_RESUMED.sub('', state[name])}.resumed-{secrets.token_hex(4)}")
