"""What only an object store can do wrong, on a real S3 server."""

import random
from pathlib import Path

import pytest

from snapshot.storage import Repository, Retention, open_snapshot
from snapshot.storage.backends.base import each
from snapshot.storage.backends.by_scheme import backend_at
from tests.storage import s3_server
from tests.storage.places import MIB, load, noise, save, steps


def is_commit(method, path):
    return method == "PUT" and path.endswith(".manifest")


def test_saves_and_loads_get_through_a_flaky_network(s3, proxy):
    dice = random.Random(1)
    faults = ["delay", 503, "drop", "lose", "cut"]
    proxy.rule = lambda method, path: dice.choice(faults) if dice.random() < 0.15 else None
    store = s3.store(keep_last=2)
    for step in range(3):
        blobs = [noise(12 * MIB), noise(MIB, step + 1)]
        save(store, *blobs)
        assert store.load_newest_whole(load) == blobs
    assert steps(store) == [1, 2]
    assert s3.leftovers() == []


def test_large_packs_go_up_in_parts_and_come_down_in_ranges(s3, proxy):
    stored = save(s3.store(), noise(48 * MIB))
    assert sum("partNumber=2" in path for _, path in proxy.seen) > 1
    proxy.seen.clear()
    assert load(stored) == [noise(48 * MIB)]
    assert 1 < len(proxy.seen) < 30


def test_a_commit_whose_answer_is_lost_counts_once(s3, proxy):
    answers = iter(["lose"])
    proxy.rule = lambda *request: next(answers, None) if is_commit(*request) else None
    assert save(s3.store(), b"once").id == 1
    assert sum(is_commit(*request) for request in proxy.seen) == 2
    assert s3.store().ids() == [1]


def test_a_commit_refused_for_a_rival_that_then_fails_is_tried_again(s3, proxy):
    answers = iter([409] * 5)
    proxy.rule = lambda *request: next(answers, None) if is_commit(*request) else None
    assert save(s3.store(), b"data").id == 1


def test_a_commit_that_lands_but_reports_failure_keeps_its_packs(s3, proxy, monkeypatch):
    monkeypatch.setenv("SNAPSHOT_S3_RETRY_SECONDS", "0.3")
    store = s3.store()
    proxy.rule = lambda *request: "lose" if is_commit(*request) else None
    with pytest.raises(OSError, match="manifest"):
        save(store, noise(MIB))
    store.prune()
    assert load(store.open()) == [noise(MIB)]


@pytest.mark.parametrize("failing", [".pack", ".manifest", ""])
def test_a_server_that_keeps_failing_is_an_error_and_the_next_save_works(
    s3, proxy, monkeypatch, failing
):
    monkeypatch.setenv("SNAPSHOT_S3_RETRY_SECONDS", "0.3")
    store = s3.store(keep_last=2)
    save(store, noise(MIB))
    proxy.rule = lambda method, path: (
        503 if path.endswith(failing) and (method == "PUT" or not failing) else None
    )
    with pytest.raises(OSError, match=f"503.*{s3.url}"):
        save(store, noise(MIB, 1))
    proxy.rule = lambda *request: None
    assert load(store.open()) == [noise(MIB)]
    assert load(save(store, noise(MIB, 2))) == [noise(MIB, 2)]


def test_an_outage_passes_neither_for_an_empty_store_nor_for_damage(s3, proxy, monkeypatch):
    monkeypatch.setenv("SNAPSHOT_S3_RETRY_SECONDS", "0.2")
    store = s3.store()
    save(store, b"old")
    save(store, b"new")
    proxy.rule = lambda method, path: "drop" if path.endswith(".pack") else None
    with pytest.raises(OSError, match=r"\.pack"):
        store.load_newest_whole(load)
    proxy.rule = lambda *request: "drop"
    with pytest.raises(OSError, match=s3.url):
        store.is_empty()
    assert not any(name.startswith("damaged") for name in s3.names())


def test_listings_follow_their_pages(s3, proxy):
    backend, names = backend_at(s3.url), [f"{number:04}" for number in range(1010)]
    each(backend, lambda name: s3.write(f"many/{name}", b""), names)
    assert sorted(backend.list("many")) == names
    assert any("continuation-token" in path for _, path in proxy.seen)


def test_refused_or_missing_credentials_are_named(s3, proxy, monkeypatch):
    with s3.store().begin() as draft:
        proxy.rule = lambda *request: 403
        with pytest.raises(PermissionError, match=s3.url):
            s3.store().is_empty()
        assert not draft.write_handle.reachable()
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        with pytest.raises(PermissionError, match="AWS_ACCESS_KEY_ID"):
            s3.store().is_empty()


def test_a_profile_gives_the_endpoint_and_the_keys(s3, s3_port, monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_PROFILE", "lab")
    (tmp_path / "aws-config").write_text(
        f"[profile lab]\nendpoint_url = http://127.0.0.1:{s3_port}"
    )
    (tmp_path / "aws-credentials").write_text(
        f"[lab]\naws_access_key_id = {s3_server.KEY}\naws_secret_access_key = {s3_server.SECRET}"
    )
    assert backend_at(s3.url).service.endpoint == f"http://127.0.0.1:{s3_port}"
    assert load(save(s3.store(), b"data")) == [b"data"]


def test_a_missing_bucket_is_not_an_empty_store(s3):
    with pytest.raises(OSError, match="No such bucket"):
        Repository("s3://no-such-bucket/run").is_empty()


def test_odd_prefixes_and_urls_that_went_through_pathlib_work(s3):
    odd = "lr=0.1 a+b %20% #1 ?x=y&z [é日\u3000\u00a0\u200c]*"
    for data in (b"old", b"new"):
        save(Repository(Path(s3.url) / odd, Retention(keep_last=1)), data)
    assert load(open_snapshot(f"{s3.url}/{odd}/")) == [b"new"]
    assert s3.names(".manifest") == [f"{odd}/snapshots/0000000000/000000000002.manifest"]
    assert len(s3.names(".pack")) == 1
    with pytest.raises(ValueError, match="cannot list"):
        Repository(f"{s3.url}/a\nb")
