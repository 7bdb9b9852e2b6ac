"""An actor saves and loads the script's classes and functions. Then the driver loads its file."""

import functools

import ray

import snapshot
from tests.actors.scripts.checks import run_here, run_inside


def clipped(function):
    return functools.wraps(function)(lambda number: min(function(number), 1))


@clipped
def reward(number):
    return number


class Settings:
    pass


@snapshot.actor(num_cpus=0, transient=["scratch"])
class Member:
    def __init__(self):
        self.settings, self.scratch = Settings(), 1

    def has_settings(self):
        return isinstance(self.settings, Settings)

    def get_scratch(self):
        return self.scratch


@ray.remote(num_cpus=0)
class Manager:
    def save_and_load(self, path):
        snapshot.save([Settings(), Member.remote(), reward.__wrapped__, reward], path)
        self.settings, self.member, self.bare, self.whole = snapshot.load(path)

    def check_the_actor_gets_the_scripts_class(self):
        assert isinstance(self.settings, Settings)

    def check_the_actor_tells_a_function_from_its_wrapper(self):
        assert (self.bare(5), self.whole(5)) == (5, 1)

    def check_an_actor_that_it_loads_gets_the_scripts_class(self):
        assert ray.get(self.member.has_settings.remote())

    def check_an_actor_that_it_loads_keeps_its_transient_attributes_out(self):
        assert ray.get(self.member.get_scratch.remote()) is None


@functools.cache
def loaded():
    return snapshot.load("file")


def check_the_driver_gets_the_scripts_class():
    settings, *_ = loaded()
    assert type(settings) is Settings


def check_the_driver_tells_a_function_from_its_wrapper():
    *_, bare, whole = loaded()
    assert (bare(5), whole(5)) == (5, 1)


if __name__ == "__main__":
    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    manager = Manager.remote()
    ray.get(manager.save_and_load.remote("file"))
    run_inside(Manager, lambda: [manager])
    run_here(
        check_the_driver_gets_the_scripts_class,
        check_the_driver_tells_a_function_from_its_wrapper,
    )
