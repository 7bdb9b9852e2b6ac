"""`SnapshotInfo` and `Store` in a notebook."""

import os
import warnings

import numpy as np

import snapshot

MARKUP = "<script>alert(1)</script>"


def test_an_info(tmp_path):
    metadata = {"score": 0.5, MARKUP: "<b>\x1b[2J", "long": list(range(10_000))}
    info = snapshot.Store(tmp_path).save(np.zeros(1000), 7, metadata=metadata)
    text, page = repr(info), info._repr_html_()
    assert text.startswith("<SnapshotInfo id 1, step 7, ") and "score=0.5" in text
    assert len(text) < 250 and text.isprintable()
    assert "Snapshot 1, step 7" in page and "&lt;script&gt;" in page
    assert "<script" not in page and "<b>" not in page and page.isprintable()


def test_a_store_shows_its_newest_snapshots(tmp_path):
    store = snapshot.Store(tmp_path / "<i>")
    assert "no snapshots" in store._repr_html_() and not os.listdir(tmp_path)
    for step in range(12):
        store.save(step, step, metadata={"note": f"<u>{step}."})
    page = store._repr_html_()
    assert "12 snapshots" in page and "&lt;u&gt;11." in page and "&lt;u&gt;1." not in page
    assert "<i>" not in page and "<u>" not in page


def test_a_store_that_cannot_be_read(tmp_path):
    store = snapshot.Store(tmp_path / "run")
    for step in range(2):
        store.save(step)
    first, second = sorted(each for each in tmp_path.glob("run/snapshots/**/*") if each.is_file())
    first.write_bytes(b"rubbish")
    with warnings.catch_warnings(action="error"):
        assert "damaged" in store._repr_html_()
    assert "cannot be listed" in snapshot.Store(second)._repr_html_()
