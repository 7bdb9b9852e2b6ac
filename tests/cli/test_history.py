"""`snapshot history`."""

import csv
import math
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest

import snapshot
from tests.cli.conftest import fill

TEXTS = ["=1+1", "-5", "@SUM(A1)", " +1", "\t=1", 'a,"b"\r\nc\x1b[2J']


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    store = snapshot.Store(tmp_path_factory.mktemp("league"))
    for step, scores in enumerate([{"a": -1.5}, {"a": 2, "b": math.nan}, {"b": 10**5000}]):
        players = {name: {"score": score} for name, score in scores.items()}
        store.save({"players": players, "wide": [step] * 12}, metadata={"eval/loss": 1 / 2**step})
    return store.path


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def texts_of(path):
    return [each.text for each in ElementTree.parse(path).iterfind(".//{*}text")]


def test_a_table_a_file_and_json(run, league, tmp_path):
    shown = run("history", league, "players[*].score")
    assert shown.line("step") == "step eval/loss players['a'].score players['b'].score"
    assert (shown.line("-1.5"), shown.line("nan")) == ("0 1 -1.5", "1 0.5 2 nan")
    assert "first 8 of 12 columns" in run("history", league, "wide").out
    run("history", league, "players[*].score", "--csv", tmp_path / "out.csv")
    assert rows_of(tmp_path / "out.csv") == [
        ["step", "eval/loss", "players['a'].score", "players['b'].score"],
        ["0", "1.0", "-1.5", ""],
        ["1", "0.5", "2", "nan"],
        ["2", "0.25", "", hex(10**5000)],
    ]
    assert run("history", league, "--csv", "-").out.split()[:2] == ["step,eval/loss", "0,1.0"]
    rows = run("history", league, "players[*].score", "--json").json
    assert [row["players[*].score"] for row in rows] == [[-1.5], [2, "NaN"], [hex(10**5000)]]


def test_a_series_keeps_a_column_for_each_label(run, tmp_path):
    store, elo = snapshot.Store(tmp_path), pd.Series({"ada": 1, "bob": 2})
    for ascending in (True, False):
        store.save({"elo": elo.sort_values(ascending=ascending)})
    for path in ("elo", "elo[*]"):
        shown = run("history", tmp_path, path, "--csv", "-").out.split()
        assert shown == ["step,elo['ada'],elo['bob']", "0,1,2", "1,1,2"]


def test_the_name_of_a_column_of_metadata_is_a_path(run, tmp_path):
    store = snapshot.Store(tmp_path)
    store.save({"x": 1}, 7, metadata={"step": 3, "eval/loss": {"a": [4, 5]}, "n": {"b": 6}})
    table = run("history", tmp_path, "--csv", "-").out
    names, cells = csv.reader(table.splitlines())
    assert names == ["step", "metadata.step", *(f"eval/loss['a'][{n}]" for n in "01"), "n['b']"]
    assert run("history", tmp_path, *names, "--csv", "-").out == table
    (row,) = store.history(*names, "n.b")
    assert [row[name] for name in (*names, "n.b")] == [*map(int, cells), 6]
    assert "no snapshot has" in run("history", tmp_path, "n['c']", status=2).err


def test_a_path_is_not_taken_for_the_name_of_the_file(run, league, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("players[*].score", "wide[0]"):
        assert "looks like a path" in run("history", league, "--csv", path, status=2).err
    run("history", league, "--csv", "run[1].csv")
    assert [each.name for each in tmp_path.iterdir()] == ["run[1].csv"]


def test_a_chart_has_a_panel_for_each_path(run, league, tmp_path):
    run("history", league, "players[*].score", "wide", "--plot", tmp_path / "out.svg")
    texts = texts_of(tmp_path / "out.svg")
    assert {"step", "players[*].score", "players['a'].score", "wide (12 lines)"} <= set(texts)
    assert "eval/loss" not in texts
    run("history", league, "eval/loss", "--plot", tmp_path / "out.PNG")
    assert (tmp_path / "out.PNG").read_bytes().startswith(b"\x89PNG")


def test_text_stays_text(run, tmp_path):
    store = snapshot.Store(tmp_path / "store")
    for text in TEXTS:
        state = {"text": text, "_by": {r"$\bad$": 1, "\x1b\ud800": -2}}
        store.save(state, metadata={"=key": r"$\bad{$"})
    words = "history", store.path, "text", "_by[*]", "=key"
    shown = run(*words).out
    assert shown.replace("\n", "").isprintable() and r"\r\nc\x1b[2J" in shown
    run(*words, "--csv", tmp_path / "out.csv", "--plot", tmp_path / "out.svg")
    header, *rows = rows_of(tmp_path / "out.csv")
    assert header[:3] == ["step", "'=key", "text"] and rows[0][3:] == ["1", "-2"]
    assert [row[2] for row in rows] == [*(f"'{text}" for text in TEXTS[:-1]), TEXTS[-1]]
    expected = {r"_by['$\\bad$']", r"_by['\x1b\ud800']", r"$\bad{$", "=key", r"\t=1"}
    assert expected <= set(texts_of(tmp_path / "out.svg"))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("missing", "No such file"),
        ("empty", "No snapshot"),
        ("store@0", "whole store"),
        ("store numbr", "Nearest paths: number"),
        ("store --csv nowhere/out.csv", "No such folder"),
        ("store --plot out.txt", "png"),
        ("store --csv out.svg --plot out.svg", "same file"),
        ("store nothing --plot out.png", "nothing to plot"),
    ],
)
def test_a_mistake_gets_one_line(run, tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    snapshot.Store("store").save({"number": 1, "nothing": None})
    result = run("history", *arguments.split(), status=2)
    assert result.out == "" and result.err.count("\n") == 1 and said in result.err
    assert not list(tmp_path.glob("out*"))


def test_without_matplotlib(run, league, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "snapshot.cli.history.chart", raising=False)
    monkeypatch.delattr("snapshot.cli.history.chart", raising=False)
    assert (
        "ray-snapshot[plot]" in run("history", league, "--plot", tmp_path / "a.png", status=2).err
    )


def test_damage_sets_the_status(run, place):
    fill(place.url)
    place.flip(place.names(".manifest")[0], 10)
    result = run("history", place.url, "number", "--json", status=1)
    assert [row["number"] for row in result.json] == [1, 2] and "left out" in result.err
