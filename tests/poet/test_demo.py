"""One run of the demo, which these share: its resume and its picture."""

import pytest
from PIL import Image

import snapshot
from examples.poet import demo
from examples.poet.algorithm import Poet
from examples.poet.digest import digest
from examples.poet.picture import draw
from examples.poet.settings import Settings
from tests.poet.short import SHORT, command, options

pytestmark = pytest.mark.slow


def test_a_killed_run_resumes_to_the_digest_of_an_unbroken_one(shown):
    store, lines, _ = shown
    unbroken, resumed = [line for line in lines if line.startswith("digest ")]
    assert unbroken == resumed
    assert lines.index("SIGKILL") < lines.index("resumed at iteration 5")
    assert [info.step for info in snapshot.Store(store).list()] == [5, 10, 12]


def test_the_demo_leaves_no_process(shown):
    assert shown[2] == []


def test_the_demo_fails_when_the_digests_differ(capsys):
    assert demo.compare("digest 01", "digest 02") == 1
    assert "DIFFER" in capsys.readouterr().out


@pytest.mark.usefixtures("cluster")
def test_a_cluster_of_another_size_gives_the_same_digest_without_ever_saving(shown):
    poet = Poet(Settings(**SHORT))
    for _ in range(12):
        poet.iterate()
    assert f"digest {digest(poet)}" in shown[1]
    # So what ran after the demo's load did all that POET does.
    assert [life.born for life in poet.history.lives.values()] == [0, 3, 6, 9]
    assert len(poet.history.retired_agents()) == 2
    assert any(transfer.iteration > 5 for transfer in poet.history.transfers)


@pytest.mark.usefixtures("cluster")
def test_the_bipedal_walker_resumes_exactly(tmp_path):
    chosen = SHORT | {"walker": "bipedal", "paper": 2019, "samples": 2, "trials": 1}
    poet = Poet(Settings(**chosen))
    for _ in range(8):
        poet.iterate()

    arguments = options(iterations=8, every=4, **chosen)
    demo.run_poet(tmp_path, arguments, kill_after=5)
    lines = demo.run_poet(tmp_path, arguments)
    assert "resumed at iteration 4" in lines
    assert lines[-1] == f"digest {digest(poet)}"


def test_a_store_with_other_settings_is_refused_and_left_alone(shown):
    before = snapshot.Store(shown[0]).list()
    done = command("examples.poet", "--store", shown[0], "--seed", 4, status=2)
    assert "holds a run with --seed 3, not 4" in done.stderr
    assert snapshot.Store(shown[0]).list() == before


@pytest.fixture(scope="module")
def history(shown):
    return snapshot.load(shown[0], select="history", restore_rng=False)


def test_the_picture_needs_only_the_store(shown, tmp_path):
    command("examples.poet.picture", "--store", shown[0], "--out", tmp_path / "poet.png")
    with Image.open(tmp_path / "poet.png") as image:
        assert len(image.convert("RGB").getcolors(2**24)) > 100


def test_the_picture_shows_the_scores_tree_terrains_and_resumes(history):
    panels = {panel.get_label(): panel for panel in draw(history).axes}
    lives = list(history.lives.values())

    def curves(name):
        return [line.get_xydata().T.tolist() for line in panels[name].lines]

    for name in "scores", "tree":
        assert [mark.get_xdata()[0] for mark in panels[name].lines if mark.get_gid()] == [5]
    for life in lives:
        assert life.scores in [y for _, y in curves("scores")]
    for life in lives[1:]:
        assert [[life.born] * 2, [life.parent, life.number]] in curves("tree")
    assert [x for x, _ in curves("terrains")] == [
        life.environment.outline(24)[0].tolist() for life in lives
    ]
    assert len(panels["tree"].texts) == len(history.transfers)


def test_a_store_without_a_run_is_named(tmp_path):
    snapshot.Store(tmp_path / "other").save({"weights": 1})
    for name in "nowhere", "other":
        arguments = options(store=tmp_path / name, out=tmp_path / "poet.png")
        assert name in command("examples.poet.picture", *arguments, status=2).stderr
    assert not (tmp_path / "poet.png").exists()
