"""What S3, Google Cloud Storage and Azure have in common, and where the last two differ."""

import json
import os
import tempfile
import threading
import time

import numpy as np
import pytest

import snapshot
from snapshot.storage import Vanished, begin_file, open_snapshot
from snapshot.storage.backends.by_scheme import backend_at
from tests.processes import run_script
from tests.storage import cloud_server
from tests.storage.cloud_server import Reply, error
from tests.storage.places import MIB, CloudPlace, commit, load, noise, save, steps

pytestmark = pytest.mark.slow


def on(*schemes):
    return pytest.mark.parametrize("cloud", schemes, indirect=True)


@pytest.fixture(params=cloud_server.SERVERS)
def cloud(request, monkeypatch, tmp_path):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    with cloud_server.serving(request.param, monkeypatch, tmp_path) as server:
        yield server
    assert os.listdir(tmp_path / "temporary") == []


@pytest.fixture
def run(cloud):
    return CloudPlace(cloud)


def lost_answer(cloud):
    return lambda request: cloud.answer(request) and error(500, "InternalError")


@pytest.mark.filterwarnings("error")
def test_a_store_saves_prunes_and_loads(cloud, run):
    cloud.page, store = 2, run.store(keep_last=2)
    for step in range(4):
        save(store, noise(12 * MIB if step == 3 else 2000, step), bytes(MIB))
    assert (steps(store), run.leftovers()) == ([2, 3], [])
    assert load(open_snapshot(run.url)) == [noise(12 * MIB, 3), bytes(MIB)]
    empty = {name for name in cloud.folders if not any(k.startswith(name) for k in cloud.objects)}
    assert empty <= {"run/drafts"}


def test_of_two_commits_only_one_gets_an_id_and_a_lost_answer_counts_once(cloud, run):
    store = run.store()
    with store.begin() as late:
        cloud.first(1, lambda request: request.puts(".manifest"), lost_answer(cloud))
        assert save(store, b"first").id == 1
        assert commit(late, [[b"second"]]).id == 2
    assert [load(stored) for stored in store.list()] == [[b"first"], [b"second"]]
    assert sum(request.puts(".manifest") for request in cloud.seen) == 4


def test_a_delete_goes_on_past_what_is_gone_already(run):
    names = [f"{number:03}" for number in range(270)]
    for name in names[1::50]:
        run.write(name, b"")
    run.write(names[-1], b"")
    backend_at(run.url).delete(names)
    assert run.files() == {}


def test_a_missing_bucket_is_not_an_empty_store(cloud):
    url = cloud.url.replace(cloud_server.BUCKET, "other")
    for call in (snapshot.Store(f"{url}/run").list, lambda: snapshot.save(1, f"{url}/file")):
        with pytest.raises(OSError, match="No such bucket"):
            call()


def test_a_prefix_may_look_like_anything(cloud):
    odd = "lr=0.1 a+b %20 #1 ?x=y&z [é日] NoSuchBucket <Code>AccessDenied</Code>"
    store = snapshot.Store(f"{cloud.url}/{odd}", keep_last=1)
    assert store.load_or(lambda: "new") == "new"
    store.save("old")
    store.save("newer")
    assert (snapshot.load(store.path), len(store.list())) == ("newer", 1)
    assert all(key.startswith(odd) for key in cloud.objects)


def test_actors_that_probe_at_once_write_one_name_once(cloud, run):
    with run.store().begin() as draft:
        cloud.rule = lambda request: (
            error(429, "SlowDown")
            if request.puts("probe.tmp")
            and request.key in cloud.objects
            and not {"if-none-match", "x-goog-if-generation-match"} & set(request.headers)
            else None
        )
        assert all(draft.write_handle.reachable() for _ in range(3))


def test_a_single_file_is_saved_replaced_and_loaded(cloud, tmp_path):
    url, weights = f"{cloud.url}/best.snap", np.frombuffer(noise(11 * MIB), np.uint8)
    snapshot.save("earlier", url)
    earlier = open_snapshot(url)
    snapshot.save({"w": weights}, url, metadata={"reward": 1})
    assert list(cloud.objects) == ["best.snap"]
    assert np.array_equal(snapshot.load(url)["w"], weights)
    assert np.array_equal(snapshot.arrays(url)["['w']"], weights)
    with pytest.raises(Vanished, match="replaced"):
        load(earlier)
    (tmp_path / "copy").write_bytes(cloud.objects["best.snap"])
    assert np.array_equal(snapshot.load(tmp_path / "copy")["w"], weights)
    with pytest.raises(FileNotFoundError, match="worst"):
        snapshot.load(f"{cloud.url}/worst.snap")


def test_a_draft_of_a_file_is_private_and_what_it_commits_is_read_from_the_bucket(cloud):
    with begin_file(f"{cloud.url}/a/file") as draft:
        assert os.stat(draft.write_handle.path).st_mode & 0o077 == 0
        draft.write_handle.write([[b"dropped"]])
        stored = draft.commit(draft.write_handle.write([[noise(MIB)]]), {"a": 1})
    assert (stored.location, stored.contents) == (f"{cloud.url}/a/file", {"a": 1})
    assert load(stored) == [noise(MIB)] and stored.reader(0).reachable()


def test_a_failed_upload_leaves_the_earlier_file_and_a_lost_answer_is_no_failure(cloud):
    def completes(request):
        is_s3s = request.method == "POST" and "uploadId" in request.query
        return is_s3s or request.query.get("comp") == "blocklist"

    url = f"{cloud.url}/file"
    cloud.first(1, completes, lost_answer(cloud))
    snapshot.save("earlier", url)
    cloud.first(99, completes, error(403, "AccessDenied"))
    with pytest.raises(PermissionError, match=f"to write here.*{url}"):
        snapshot.save("later", url)
    assert snapshot.load(url) == "earlier"


@on("s3", "gs", "az")
def test_a_stalled_upload_cannot_land_on_a_later_file(cloud, monkeypatch):
    monkeypatch.setenv("SNAPSHOT_RETRY_SECONDS", "2")
    url, release, landed = f"{cloud.url}/file", threading.Event(), threading.Event()

    def late(request):
        release.wait(60)
        reply = cloud.answer(request)
        landed.set()
        return reply

    cloud.first(1, lambda request: request.puts("file"), late)
    snapshot.save("earlier", url)
    snapshot.save("later", url)
    release.set()
    assert landed.wait(60) and snapshot.load(url) == "later"


def test_a_file_and_a_store_cannot_hide_each_other(cloud, run):
    save(run.store(), b"data")
    for url in (run.url, f"{run.url}/", cloud.url):
        with pytest.raises(IsADirectoryError, match=r"snapshot\.Store"):
            snapshot.save(1, url)
    with pytest.raises(ValueError, match="a store's own file"):
        snapshot.save(1, f"{run.url}/{run.names('.manifest')[0]}")
    snapshot.save("file", f"{cloud.url}/file")
    with pytest.raises(NotADirectoryError, match="choose another"):
        snapshot.Store(f"{cloud.url}/file").save("store")
    assert [key for key in cloud.objects if key.startswith("file")] == ["file"]


@on("gs", "az")
def test_a_denied_delete_names_the_permission(cloud, run):
    store = run.store(keep_last=1)
    save(store, b"old")
    cloud.deny_deletes = True
    cloud.first(99, lambda request: request.method == "DELETE", error(403, "AccessDenied"))
    began = time.monotonic()
    with pytest.warns(snapshot.SnapshotWarning, match=r"objects\.delete|Blob Data Contributor"):
        save(store, b"new")
    assert time.monotonic() - began < 20 and steps(store) == [0, 1]


@on("gs")
def test_google_tokens_come_from_the_machine_and_are_fetched_again_when_refused(
    cloud, run, monkeypatch, tmp_path
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setenv("GOOGLE_BASE_URL", cloud.endpoint)

    def rule(request):
        if request.bucket == "computeMetadata":
            return Reply(200, json.dumps({"access_token": token, "expires_in": 3600}))
        if request.headers["Authorization"] != f"Bearer {token}":
            return error(401, "AuthenticationRequired")

    cloud.rule = rule
    for token in ("first", "second"):
        assert load(save(run.store(), token.encode())) == [token.encode()]
    cloud.rule = lambda request: Reply(404 if request.bucket == "computeMetadata" else 401)
    with pytest.raises(PermissionError, match=r"No credentials.*GOOGLE_APPLICATION_CREDENTIALS"):
        run.store().is_empty()
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))
    with pytest.raises(PermissionError, match=r"missing\.json"):
        run.store().is_empty()


@on("az")
def test_each_kind_of_azure_credentials_is_used_and_no_secret_is_shown(cloud, run, monkeypatch):
    def last_request(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            assert run.store().is_empty()
        return cloud.seen[-1]

    assert last_request().headers["Authorization"].startswith("SharedKey lab:")
    sas = f"AccountName=lab;BlobEndpoint={cloud.endpoint};SharedAccessSignature=sv=1&sig=hush"
    assert last_request(AZURE_STORAGE_CONNECTION_STRING=sas).query["sig"] == "hush"
    monkeypatch.delenv("AZURE_STORAGE_CONNECTION_STRING")
    with pytest.raises(ValueError, match="set AZURE_STORAGE_ACCOUNT_NAME"):
        run.store()
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "other")
    for name in ("AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"):
        request = last_request(**{name: cloud_server.AZURE_KEY})
        assert request.headers["Authorization"].startswith("SharedKey other:")
    identity = json.dumps({"access_token": "managed", "expires_on": str(2**32)})
    cloud.rule = lambda request: Reply(200, identity) if request.bucket == "identity" else None
    assert last_request().headers["Authorization"] == "Bearer managed"
    cloud.rule = lambda request: error(403, "AuthenticationFailed", Detail="sig=hush")
    with pytest.raises(PermissionError, match="AZURE_STORAGE_ACCOUNT_KEY") as refused:
        last_request(AZURE_STORAGE_SAS_TOKEN="sv=1&sig=hush")
    assert "hush" not in str(refused.value)


@on("az")
def test_a_url_names_the_azure_account_and_its_endpoint(cloud, monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ENDPOINT")
    assert backend_at("az://box/run").service.endpoint == cloud.endpoint
    for domain in ("core.windows.net", "core.chinacloudapi.cn"):
        service = backend_at(f"abfss://box@other.dfs.{domain}/run").service
        assert (service.bucket, service.endpoint) == ("box", f"https://other.blob.{domain}")
        assert service.config()["account_key"] is None  # It is the key of another account.


@on("s3")
@pytest.mark.parametrize("first_use", ["snapshot.save(0, url)", "own_request()"])
def test_a_forked_child_works_or_says_at_once_why_not(cloud, tmp_path, first_use):
    program = f"""
        import multiprocessing, sys
        import obstore.store, snapshot

        def own_request():
            obstore.store.MemoryStore().put("key", b"")

        def child():
            try:
                snapshot.save("works", url)
                print(snapshot.load(url), flush=True)
            except OSError as error:
                print(error, flush=True)

        def start(method):
            process = multiprocessing.get_context(method).Process(target=child, daemon=True)
            process.start()
            process.join(60)

        url = sys.argv[1]
        if __name__ == "__main__":
            start("fork")
            {first_use}
            start("fork")
            start("spawn")
    """
    before, after, advised = run_script(tmp_path, program, f"{cloud.url}/file").splitlines()
    assert (before, advised) == ("works", "works") and "get_context('spawn')" in after
