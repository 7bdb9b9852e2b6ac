"""Ray's objects and nameless classes of the main script, in the driver and inside an actor."""

from tests.processes import run_script

SCRIPT = """
import collections, enum, functools, socket, sys, typing
import ray, snapshot

@ray.remote(num_cpus=0)
def task():
    return WORD

def point():
    return collections.namedtuple("Point", "x")(1)

@ray.remote(num_cpus=0)
class Plain:
    def __init__(self, held):
        self.held, self.task, self.callback = held, task, self.word

    def word(self):
        return WORD

    def show(self):
        assert self.callback() == WORD and self.callback == self.word
        return ray.get(self.task.remote()), self.held

class Outer:
    @snapshot.actor(num_cpus=0)
    class Nested:
        class Done(Exception):
            pass

        def __init__(self, first=True):
            self.callbacks, self.error = [self.word, self.word_of_class], self.Done()
            self.twin = first and type(self)(first=False)

        def word(self):
            return WORD

        @classmethod
        def word_of_class(cls):
            return WORD

        def show(self):
            assert type(self.twin) is type(self) and isinstance(self.error, self.Done)
            (word,) = {callback() for callback in self.callbacks + self.twin.callbacks}
            return word

        @staticmethod
        def early():
            return "usable before there is a cluster"

class Foreign:
    def __init__(self):
        self.conn = socket.socket()

UNSET, SCALE = object(), 1

def negated(function):
    def wrapper(*args):
        return -function(*args)
    return wrapper

def doubled(function, factor=2):
    @functools.wraps(function)
    def wrapper(*args):
        return factor * function(*args)
    return wrapper

def scaled(number):
    return SCALE * number

@doubled
def word():
    return WORD

louder = doubled(word.__wrapped__, 5)
Mode = enum.Enum("NotItsName", "on off")

class Step(typing.NamedTuple):
    reward: float

@snapshot.actor(num_cpus=0)
class Keeper:
    class Step(typing.NamedTuple):
        action: int

    def early(self):
        return louder()

    def __init__(self):
        self.mode = Mode.off
        self.wrappers = [doubled(scaled), doubled(self.scaled), self.loss]
        self.own = [scaled, word, self.scaled, self.static, UNSET]
        self.twice, self.submit, self.steps = doubled(word), task.remote, [Step(1), self.Step(2)]

    def after_restore(self):
        global SCALE
        SCALE = 10

    def scaled(self, number):
        return SCALE * number

    @staticmethod
    def static():
        return WORD

    @negated
    def loss(self, number):
        return number

    def show(self):
        assert self.own == [scaled, word, self.scaled, self.static, UNSET]
        assert self.mode.name == "off" and self.own[1]() == 2 * WORD
        assert [type(step) for step in self.steps] == [Step, self.Step]
        assert (self.twice(), ray.get(self.submit())) == (4 * WORD, WORD)
        return [wrapper(1) for wrapper in self.wrappers]

assert Outer.Nested.early()
ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
if sys.argv[1] == "save":
    foreign = snapshot.actor(Foreign, num_cpus=0, transient=["conn"]).remote()
    local = Foreign.__new__(Foreign)
    snapshot.save([Keeper.remote(), Keeper.remote()], "keepers")
    snapshot.save([task, Plain.remote(point()), Outer.Nested.remote(), foreign, local], "file")
else:
    function, plain, nested, foreign, local = snapshot.load("file")
    assert type(local) is Foreign
    assert ray.get([each.show.remote() for each in snapshot.load("keepers")]) == [[20, 20, -1]] * 2
    assert ray.get(foreign.__ray_call__.remote(lambda self: self.conn)) is None
    print(function is task, ray.get([plain.show.remote(), nested.show.remote()]))
"""


def test_todays_remote_functions_and_actor_classes_win(tmp_path):
    run_script(tmp_path, SCRIPT.replace("WORD", "'old'"), "save", name="first.py")
    printed = run_script(tmp_path, SCRIPT.replace("WORD", "'new'"), "load", name="renamed.py")
    assert printed.splitlines()[-1] == "True [('new', Point(x=1)), 'new']"


MANAGER = """
import functools, ray, snapshot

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

    def show(self):
        return isinstance(self.settings, Settings), self.scratch

@ray.remote(num_cpus=0)
class Manager:
    def run(self, path):
        snapshot.save([Settings(), Member.remote(), reward.__wrapped__, reward], path)
        settings, member, bare, whole = snapshot.load(path)
        assert (bare(5), whole(5)) == (5, 1)
        return isinstance(settings, Settings), ray.get(member.show.remote())

ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
inside = ray.get(Manager.remote().run.remote("file"))
settings, _, bare, whole = snapshot.load("file")
assert (bare(5), whole(5)) == (5, 1)
print(inside, type(settings) is Settings)
"""


def test_an_actor_can_save_and_load_the_main_scripts_classes(tmp_path):
    assert run_script(tmp_path, MANAGER).splitlines()[-1] == "(True, (True, None)) True"
