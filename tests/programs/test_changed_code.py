import pytest

from tests.processes import run_script

RESUME = """
    store = snapshot.Store("run")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run = store.load_or(make, **options)
    for each in caught:
        if each.category is snapshot.SnapshotAdvice:
            print(each.message)
    print("recorded", len(store.save(run).warnings))
"""


def edited(source, new):
    """A line that ends in `# new` is only in the new code."""
    lines = (line for line in source.splitlines() if new or not line.endswith("# new"))
    return "\n".join(lines) + RESUME


VALUES = """
    import dataclasses, warnings, snapshot

    class Base:
        def __init__(self):
            self.deleted = 1
            self.inherited = 1  # new

    class Agent(Base):
        default = 0
        def __init__(self, flag=False):
            super().__init__()
            self.prepare()
            self.sigma = 0.1  # new
            self.default = self.through = 1  # new
            if flag: self.sometimes = 1  # new
            self.scratch = 1; del self.scratch  # new
            if not flag: return  # new
            self.late = 1  # new
        def prepare(self):
            self.prepared = 1  # new
            pass
        through = property(lambda self: 1 / 0, lambda self, value: None)

    @snapshot.serializable(transient=["cache"])
    class Mended:
        def __init__(self):
            self.x = 1
            self.cache = self.hooked = self.stated = 1  # new
        def after_restore(self):
            self.hooked = 1
        def __setstate__(self, state):
            vars(self).update(state, stated=1)

    @dataclasses.dataclass(slots=True)
    class Record:
        x: int = 0
        tags: list = dataclasses.field(default_factory=list)  # new

    def make():
        agents = [Agent(), Agent()]
        del agents[0].deleted
        return [agents, Mended(), Record()]

    options = {}
"""


def test_only_attributes_that_are_new_and_missing_are_reported(tmp_path):
    assert run_script(tmp_path, edited(VALUES, new=False)) == "recorded 0\n"
    *said, recorded = run_script(tmp_path, edited(VALUES, new=True)).splitlines()
    assert [line.split()[:2] for line in said] == [
        ["new-attribute:", path]
        for path in ("[0][0].inherited", "[0][0].prepared", "[0][0].sigma", "[2].tags")
    ]
    assert recorded == "recorded 7"


ACTORS = """
    import warnings, ray, snapshot

    ray.init(address="local", num_cpus=4, include_dashboard=False, object_store_memory=100 << 20)
    cpus = 1
    cpus = 0.5  # new

    @snapshot.actor(num_cpus=cpus)
    class Worker:
        def __init__(self):
            self.sigma = 0.1  # new
            pass

    @ray.remote(num_cpus=cpus)
    class Plain:
        pass

    def make():
        free = Worker.options(num_cpus=0).remote()
        return [Worker.remote(), free, Worker.remote(), Plain.remote()]

    options = {"actor_options": lambda actor: {"num_cpus": 0.1} if actor.path == "[2]" else {}}
"""


@pytest.mark.slow
def test_a_resume_tells_of_an_actors_new_attribute_and_edited_options(tmp_path):
    assert run_script(tmp_path, edited(ACTORS, new=False)).endswith("recorded 0\n")
    then = "    print([n.decorator for n in catalog_of(store._open.settled().open()).nodes[1:3]])\n"
    then = "    from snapshot.pipeline.info import catalog_of\n" + then
    said = run_script(tmp_path, edited(ACTORS, new=True) + then).splitlines()
    attribute, worker, plain, recorded, decorators = said[-5:]
    assert attribute.startswith("new-attribute: [0].sigma ")
    assert worker.startswith("changed-options: [0] (Worker) keeps its saved num_cpus=1,")
    assert worker.endswith("actor_options={'num_cpus': 0.5}")
    assert plain.startswith("changed-options: [3] (Plain)")
    assert recorded == "recorded 5"
    # The next resume will tell of the first again, since it still has the old value.
    assert decorators == "[{'num_cpus': 1}, {'num_cpus': 0.5}]"
