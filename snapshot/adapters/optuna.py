"""Optuna's storages. One outside the process is saved as its address, and a load leaves it alone.

Rolling it back would delete trials, which may be those of other workers.
"""

from typing import Any

from optuna.storages import GrpcStorageProxy, JournalStorage, RDBStorage

from registry import Registrar
from snapshot.adapters.support.inexact import warn_of

registrar = Registrar("snapshot.optuna")

_REMEDY = (
    "to be exact, create the study with an optuna.storages.InMemoryStorage, and copy it out with "
    "optuna.copy_study"
)


def _outside(place: str) -> str:
    return (
        f"its trials stay in {place}, so a load also sees those that were made after the save: "
        f"{_REMEDY}"
    )


def _database(storage: Any) -> str:
    url = storage.engine.url
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        return f"its trials are in SQLite's memory, and a load finds none of them: {_REMEDY}"
    # Not the whole URL, which may hold a password.
    return _outside(f"the {url.get_backend_name()} database {url.database}")


warn_of(registrar, RDBStorage, _database)
warn_of(registrar, JournalStorage, lambda _: _outside("the journal"))
warn_of(registrar, GrpcStorageProxy, lambda _: _outside("the storage behind the server"))
