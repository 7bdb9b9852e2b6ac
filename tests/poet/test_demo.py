"""One run of the demo, which these share: its resume and its picture."""

import copy

import numpy as np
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
    store, lines, _, log = shown
    unbroken, resumed = [line for line in lines if line.startswith("digest ")]
    assert unbroken == resumed
    assert lines.index("SIGKILL") < lines.index("resumed at iteration 5")
    assert "SIGKILL of one solver" in lines and "snapshot: rolled back to step" in log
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
@pytest.mark.large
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


@pytest.fixture(scope="module")
def panels(history):
    return {panel.get_label(): panel for panel in draw(history).axes}


def curves(panel):
    """The x and the y of each line that is not cut off at the top or the bottom."""
    return [
        line.get_xydata().T.tolist()
        for line in panel.lines
        if all(panel.viewLim.containsy(y) for y in line.get_ydata())
    ]


def pixels(file):
    with Image.open(file) as image:
        return np.asarray(image)


def test_the_command_draws_the_stores_history_and_needs_nothing_else(shown, history, tmp_path):
    def drawn(history):
        draw(history).savefig(tmp_path / "expected.png", dpi=110)
        return pixels(tmp_path / "expected.png")

    command("examples.poet.picture", "--store", shown[0], "--out", tmp_path / "poet.png")
    assert np.array_equal(pixels(tmp_path / "poet.png"), drawn(history))

    other = copy.deepcopy(history)
    next(iter(other.lives.values())).scores.reverse()
    assert not np.array_equal(pixels(tmp_path / "poet.png"), drawn(other))


def test_the_picture_shows_each_score_at_its_iteration(history, panels):
    assert [life.born for life in history.lives.values()] == [0, 3, 6, 9]
    for life in history.lives.values():
        iterations = [life.born + age for age in range(len(life.scores))]
        assert [iterations, life.scores] in curves(panels["scores"])


def test_the_picture_shows_each_life_and_its_parent(history, panels):
    for life in history.lives.values():
        last = life.born + len(life.scores) - 1
        assert [[life.born, last], [life.number] * 2] in curves(panels["tree"])
        if life.number:
            assert [[life.born] * 2, [life.parent, life.number]] in curves(panels["tree"])


def test_the_picture_shows_each_transfer_from_donor_to_target(history, panels):
    assert history.transfers
    assert [(arrow.xyann, arrow.xy) for arrow in panels["tree"].texts] == [
        ((each.iteration, each.donor), (each.iteration, each.target)) for each in history.transfers
    ]


def test_the_picture_shows_each_terrain_in_its_row_at_one_scale(history, panels):
    outlines = [life.environment.outline(24) for life in history.lives.values()]
    tallest = max(np.ptp(y) for _, y in outlines)
    assert tallest > 0
    grounds = curves(panels["terrains"])
    scale = max(np.ptp(y) for _, y in grounds) / tallest
    assert scale > 0
    for row, ((x, y), (shown_x, shown_y)) in enumerate(zip(outlines, grounds, strict=True)):
        assert shown_x == x.tolist()
        # The rows count downwards.
        assert shown_y == pytest.approx(row - scale * (y - (y.max() + y.min()) / 2))


@pytest.mark.parametrize("name", ["scores", "tree"])
def test_the_picture_marks_the_resume(panels, name):
    assert [mark.get_xdata()[0] for mark in panels[name].lines if mark.get_gid()] == [5]


def test_a_store_without_a_run_is_named(tmp_path):
    snapshot.Store(tmp_path / "other").save({"weights": 1})
    for name in "nowhere", "other":
        arguments = options(store=tmp_path / name, out=tmp_path / "poet.png")
        assert name in command("examples.poet.picture", *arguments, status=2).stderr
    assert not (tmp_path / "poet.png").exists()
