"""Runs POET, or resumes it if the store holds a run."""

import argparse
from dataclasses import asdict, fields
from typing import Any

import ray

import snapshot
from examples.poet.algorithm import Poet
from examples.poet.arena import walker_of
from examples.poet.digest import digest
from examples.poet.settings import Settings


def main() -> None:
    parser = _parser()
    chosen = vars(parser.parse_args())
    path, stop, every, keep_last = map(chosen.pop, ["store", "iterations", "every", "keep_last"])
    try:
        settings = Settings(**chosen)
        walker_of(settings)
        store = snapshot.Store(path, keep_last=keep_last)
        saves = store.list()  # Finds a bad path before a cluster is started for nothing.
    except (ValueError, ImportError, OSError, snapshot.SnapshotError) as error:
        parser.error(str(error))

    # An option that is left out keeps its saved value. Snapshots of release 0.1 have no config.
    recorded = saves[-1].config if saves else asdict(settings)
    config = recorded and recorded | chosen

    def refuse(poet: object, changes: object) -> None:
        parser.error(f"{path} {_mismatch(poet, chosen, stop)}")

    try:
        ray.init(include_dashboard=False)
        poet = store.load_or(lambda: Poet(settings), config, refuse if config else "error")
        if mismatch := _mismatch(poet, chosen, stop):
            parser.error(f"{path} {mismatch}")
        if poet.iteration:
            print(f"resumed at iteration {poet.iteration}", flush=True)
            poet.history.resumes.append(poet.iteration)

        store.run(poet, _iterate, stop, every=every, metadata=lambda: _summary(poet))
    except (OSError, snapshot.SnapshotError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")

    # Ray relays what its workers print until it is shut down, and the digest must come last.
    last_line = f"digest {digest(poet)}"
    ray.shutdown()
    print(last_line)


def _iterate(poet: Poet, number: int) -> None:
    poet.iterate()
    scores = "  ".join(f"#{life.number} {life.scores[-1]:3.0f}" for life in poet.active())
    print(f"iteration {poet.iteration:3}  {scores}", flush=True)


def _summary(poet: Poet) -> dict[str, Any]:
    active = poet.active()
    return {
        "score": sum(life.scores[-1] for life in active) / len(active),
        "environments": len(poet.history.lives),
        "annecs": poet.history.annecs(),
    }


def _mismatch(poet: object, chosen: dict[str, Any], stop: int) -> str | None:
    """Why what the store holds is not the run that the command line asks for."""
    if not isinstance(poet, Poet):
        return f"holds a {type(poet).__name__}, not a POET run; use another store"
    for name, value in chosen.items():
        if (saved := getattr(poet.settings, name)) != value:
            return f"holds a run with {_flag(name)} {saved}, not {value}; use another store"
    if poet.iteration > stop:
        return f"is already at iteration {poet.iteration}, past --iterations {stop}"
    return None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m examples.poet", description=__doc__)
    add = parser.add_argument
    add("--store", required=True, help="folder or s3:// prefix for the snapshots")
    add("--iterations", type=_positive, default=60, help="in all, with those done (default: 60)")
    add("--every", type=_positive, default=5, help="iterations between saves (default: 5)")
    add("--keep-last", type=_positive, help="snapshots to keep (default: all)")
    group = parser.add_argument_group("settings", "A resumed run keeps those it started with.")
    for option in fields(Settings):
        group.add_argument(
            _flag(option.name),
            type=type(option.default),
            choices=option.metadata["among"],
            default=argparse.SUPPRESS,
            help=f"{option.metadata['meaning']} (default: {option.default})",
        )
    return parser


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


if __name__ == "__main__":
    main()
