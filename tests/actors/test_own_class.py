"""State that leads back to the class of an actor, whose name stands for an `ActorClass`."""

import json

import pytest
import ray

import snapshot
from snapshot.cli import main
from tests.actors.subjects import Attributes, inside

pytestmark = pytest.mark.usefixtures("cluster")
UNSET = object()


class Base(Attributes):
    @classmethod
    def maker(cls):
        return cls


@snapshot.actor(num_cpus=0, transient=["scratch"], version=2)
class Registered(Base):
    def word(self):
        return UNSET, super().get("number")


@ray.remote(num_cpus=0)
class Plain(Base):
    def word(self):
        return UNSET, super().get("number")


class Beside(Base):
    def word(self):
        return UNSET, super().get("number")


def local():
    class Local(Base):
        def word(self):
            return UNSET, super().get("number")

    return snapshot.actor(Local, num_cpus=0)


def hold_all(self):
    written = type(self).__ray_actor_class__
    self.classes = [type(self), written]
    self.instances = [type(self)(number=2), written(number=3)]
    self.methods = [self.word, self.instances[0].word, self.instances[1].word]
    self.function, self.class_method, self.unset = written.word, self.maker, self.word()[0]


def look(self):
    classes = [type(self), type(self).__ray_actor_class__]
    assert self.classes == classes == [type(each) for each in self.instances]
    assert self.class_method() is self.maker() and self.methods[0] == self.word
    assert self.unset is self.word()[0]
    return [method()[1] for method in self.methods], self.function(self)[1]


@pytest.mark.parametrize(
    "make",
    [lambda: Registered, lambda: Plain, lambda: snapshot.actor(Beside, num_cpus=0), local],
    ids=["registered", "plain", "beside", "local"],
)
def test_an_actor_holds_its_class_its_methods_and_further_instances(make, path, capsys):
    handle = make().remote(number=1)
    inside(handle, hold_all)
    name = snapshot.save(handle, path).actors[0].class_name
    assert inside(snapshot.load(path), look) == ([1, 2, 3], 1)
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(path), "instances[0]", "--json"])
    tree = json.loads(capsys.readouterr().out)["tree"]
    assert tree["type"].rpartition(".")[2] == name.rpartition(".")[2]


@snapshot.serializable(version=2)
class Former:
    pass


def test_instances_load_once_their_class_has_become_an_actors(path):
    snapshot.save(Beside(number=1), path)
    renames = {f"{__name__}:Beside": Plain}
    assert type(snapshot.load(path, renames=renames)) is Plain.__ray_actor_class__
    snapshot.save(Former(), path)
    with pytest.raises(snapshot.RestoreError, match=r"(?s)match the current code.*older version 1"):
        snapshot.load(path, renames={f"{__name__}:Former": Plain})
