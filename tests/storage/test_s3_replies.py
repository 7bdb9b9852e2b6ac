"""The replies that Amazon and its compatibles document, and requests that get none."""

import time

import pytest

from snapshot import SnapshotWarning
from snapshot.storage import open_snapshot
from tests.storage import cloud_server
from tests.storage.cloud_server import Reply, error, texts, xml
from tests.storage.places import MIB, CloudPlace, load, noise, save, steps

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::snapshot.SnapshotWarning")]

REQUESTS = {
    "pack": lambda request: request.puts(".pack"),
    "commit": lambda request: request.puts(".manifest"),
    "list": lambda request: "list-type" in request.query,
    "head": lambda request: request.method == "HEAD" and "drafts" in request.key,
    "get": lambda request: request.method == "GET" and request.key.endswith(".pack"),
    "delete": lambda request: request.deletes,
    "initiate": lambda request: "uploads" in request.query,
    "part": lambda request: "partNumber" in request.query,
    "complete": lambda request: request.method == "POST" and "uploadId" in request.query,
}
IN_PARTS = ("initiate", "part", "complete")


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    with cloud_server.serving("s3", monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture
def run(cloud):
    return CloudPlace(cloud)


def check_round_trip(cloud, run, kind):
    data = noise(42 * MIB if kind in IN_PARTS else 5000)
    save(run.store(), data)
    assert load(open_snapshot(run.url)) == [data]
    assert (steps(run.store()), run.leftovers()) == ([0], [])
    assert any(map(REQUESTS[kind], cloud.seen))


@pytest.mark.parametrize(
    ("kind", "status", "code", "times"),
    [
        *((kind, 400, "RequestTimeout", 2) for kind in REQUESTS),
        ("pack", 400, "IncompleteBody", 1),
        ("pack", 503, "SlowDown", 8),
        ("commit", 409, "ConditionalRequestConflict", 3),
        ("complete", 200, "InternalError", 5),
    ],
)
def test_a_passing_failure_is_tried_again(cloud, run, kind, status, code, times):
    cloud.first(times, REQUESTS[kind], error(status, code))
    check_round_trip(cloud, run, kind)


def test_a_failed_upload_is_tried_again_though_it_may_not_be_aborted(cloud, run):
    cloud.first(1, REQUESTS["part"], error(400, "RequestTimeout"))
    rule, denied = cloud.rule, error(403, "AccessDenied")
    cloud.rule = lambda request: denied if request.method == "DELETE" else rule(request)
    check_round_trip(cloud, run, "part")


@pytest.mark.parametrize(
    ("kind", "times"), [("pack", 1), ("commit", 2), ("get", 1), ("delete", 1), ("initiate", 1)]
)
def test_a_stalled_request_is_sent_again(cloud, run, monkeypatch, kind, times):
    monkeypatch.setenv("SNAPSHOT_S3_RETRY_SECONDS", "2")
    cloud.first(times, REQUESTS[kind], cloud.stall)
    check_round_trip(cloud, run, kind)


def test_a_slow_link_gets_more_time_and_a_dead_one_is_an_error(cloud, run, monkeypatch):
    monkeypatch.setenv("SNAPSHOT_RETRY_SECONDS", "1")
    cloud.first(99, REQUESTS["pack"], lambda request: time.sleep(1.1))
    store = run.store()
    save(store, b"slow")
    cloud.seen.clear()
    assert load(save(store, b"slow too")) == [b"slow too"]
    assert sum(map(REQUESTS["pack"], cloud.seen)) == 1
    cloud.first(99, REQUESTS["commit"], cloud.stall)
    with pytest.raises(TimeoutError, match="raise SNAPSHOT_RETRY_SECONDS"):
        save(store, b"never")


def for_each_key(code):
    def rule(request):
        keys = texts(request.body, "Key")
        rows = (xml("Error", Key=key, Code=code, Message="No.") for key in keys)
        return Reply(200, xml("DeleteResult", *rows))

    return rule


@pytest.mark.parametrize("denial", [for_each_key("AccessDenied"), error(403, "AccessDenied")])
def test_a_denied_delete_is_sent_once_and_names_the_permission(cloud, run, denial):
    for data in (b"old", b"new"):
        save(run.store(), data)
    cloud.first(99, REQUESTS["delete"], denial)
    cloud.seen.clear()
    with pytest.raises(PermissionError, match="s3:DeleteObject"):
        run.store(keep_last=1).prune()
    assert sum(map(REQUESTS["delete"], cloud.seen)) == 1
    with pytest.warns(SnapshotWarning, match="is saved, but.*s3:DeleteObject"):
        assert load(save(run.store(), b"newest")) == [b"newest"]


def test_a_key_that_a_bulk_delete_fails_on_is_tried_again(cloud, run):
    cloud.first(2, REQUESTS["delete"], for_each_key("InternalError"))
    check_round_trip(cloud, run, "delete")


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "NotImplemented"),
        error(501, "NotImplemented"),
        error(405, "MethodNotAllowed"),
        error(400, "MalformedXML"),
        Reply(200),
    ],
)
def test_a_server_without_bulk_delete_is_asked_for_it_once(cloud, run, refusal):
    cloud.first(99, lambda request: "delete" in request.query, refusal)
    store = run.store(keep_last=1)
    save(store, b"first")
    cloud.seen.clear()
    for step in range(3):
        save(store, noise(5000, step))
    assert (steps(store), run.leftovers()) == ([3], [])
    assert not any("delete" in request.query for request in cloud.seen)


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(301, "PermanentRedirect"), "set AWS_REGION to the bucket's region"),
        (error(400, "AuthorizationHeaderMalformed", Region="eu-west-1"), "AWS_REGION to eu-west-1"),
        (error(400, "IllegalLocationConstraintException"), "set AWS_REGION"),
        (error(403, "AccessDenied"), "s3:ListBucket"),
        (error(403, "RequestTimeTooSkewed"), "clock"),
        (error(400, "InvalidBucketName"), "InvalidBucketName"),
    ],
)
def test_a_wrong_setting_is_named_at_once(cloud, run, reply, advice):
    cloud.rule = lambda request: reply
    with pytest.raises(OSError, match=f"{advice}.*{run.url}"):
        run.store().is_empty()
    assert len(cloud.seen) == 1
    with pytest.raises(OSError, match=advice):
        open_snapshot(run.url)  # which begins with a HEAD, whose answer has no body
    assert len(cloud.seen) <= 4


def test_setting_the_region_works(cloud, run, monkeypatch):
    moved = error(301, "PermanentRedirect")
    cloud.rule = lambda request: (
        None if "/eu-west-1/" in request.headers["Authorization"] else moved
    )
    with pytest.raises(OSError, match="AWS_REGION"):
        run.store().is_empty()
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    check_round_trip(cloud, run, "commit")


def test_a_403_means_missing_only_if_a_listing_agrees(cloud, run):
    def reads(request):
        return request.method in ("GET", "HEAD") and request.key

    denied = error(403, "AccessDenied")
    cloud.first(999, lambda request: reads(request) and request.key not in cloud.objects, denied)
    check_round_trip(cloud, run, "head")
    with pytest.raises(FileNotFoundError):
        run.store().open(id=7)
    cloud.first(999, reads, denied)
    with pytest.raises(PermissionError, match="s3:GetObject"):
        run.store().load_newest_whole(load)
