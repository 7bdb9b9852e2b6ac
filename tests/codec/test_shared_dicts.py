"""Instances that share one `__dict__` still do after a load."""

import pytest

import snapshot
from tests.codec.trips import trip


class Plain:
    pass


class Hashed:
    def __hash__(self):
        return 1


class Delegating:
    def __getattr__(self, name):
        raise AttributeError(name)


class Slotted:
    __slots__ = ("__dict__", "own")


class Listed(list):
    pass


@snapshot.serializable(transient=["cache"])
class Declared:
    pass


class Borg:
    state: dict = {}  # noqa: RUF012

    def __init__(self):
        self.__dict__ = self.state


def twins(cls, **attributes):
    first, second = cls(), cls()
    second.__dict__ = vars(first)
    vars(first).update(attributes)
    return [first, second]


@pytest.mark.parametrize("attributes", [{}, {"flag": False}], ids=["empty", "filled"])
@pytest.mark.parametrize("cls", [Plain, Hashed, Delegating, Slotted, Listed, Declared])
def test_a_write_to_one_shows_in_the_other(cls, attributes):
    first, second = trip(trip(twins(cls, **attributes)))
    assert vars(first).items() >= attributes.items()
    first.flag = True
    assert second.flag is True


def test_on_a_cycle_and_with_slots():
    first, second = twins(Slotted, before=1)
    first.own, second.own, first.both, first.after = 1, 2, [first, second], 3
    first, second = trip(first).both
    assert vars(first) is vars(second) and list(vars(first)) == ["before", "both", "after"]
    assert (first.own, second.own) == (1, 2)


@pytest.mark.parametrize("order", [1, -1])
def test_the_dict_itself_may_be_held(tmp_path, order):
    def make(rate):
        options = twins(Plain, rate=rate)[0]
        return [options, vars(options)][::order]

    snapshot.save(make(0.1), tmp_path / "saved")
    for into in (None, make(0.5)):
        options, entries = snapshot.load(tmp_path / "saved", into=into)[::order]
        assert vars(options) is entries and entries == {"rate": 0.1}
    assert snapshot.load(tmp_path / "saved", select=f"[{min(order, 0)}].rate") == 0.1


def test_into_keeps_a_dict_that_the_class_holds(tmp_path):
    live = [Borg(), Borg()]
    live[0].steps = 5
    snapshot.save(live, tmp_path / "saved")
    live[0].steps = 0
    snapshot.load(tmp_path / "saved", into=live)
    assert Borg().steps == 5 and vars(live[0]) is vars(live[1]) is Borg.state
    snapshot.clone(live)[0].steps = 6
    assert Borg().steps == 5
