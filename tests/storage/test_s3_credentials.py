"""AWS credentials: from files, from boto3's provider chain, and renewed during a run."""

import hashlib
import json
import random
import re
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.storage import cloud_server
from tests.storage.cloud_server import Reply, error, xml
from tests.storage.places import CloudPlace, commit, load, save

pytestmark = pytest.mark.slow


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    """It takes only the key `cloud.key`. Requests for no bucket go to `cloud.issuer`."""

    def rule(request):
        if request.bucket != cloud_server.BUCKET:
            return server.issuer(request)
        if key_of(request) != server.key:
            return error(400, "ExpiredToken", **{"Token-0": "hush"})

    with cloud_server.serving("s3", monkeypatch, tmp_path) as server:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        monkeypatch.setenv("HOME", str(tmp_path))
        server.rule = rule
        yield server


@pytest.fixture
def store(cloud):
    return CloudPlace(cloud).store()


@pytest.fixture(params=["with boto3", "without boto3"])
def either_way(request, monkeypatch):
    if request.param == "without boto3":
        monkeypatch.setitem(sys.modules, "botocore", None)


def key_of(request):
    return re.search(r"Credential=(\w+)/", request.headers["Authorization"])[1]


def profile(key):
    return f"[default]\naws_access_key_id={key}\naws_secret_access_key=s\naws_session_token=hush\n"


def in_minutes(minutes):
    return datetime.now(UTC) + timedelta(minutes=minutes)


def test_keys_that_are_renewed_in_their_file_are_picked_up(cloud, store, tmp_path, either_way):
    file = tmp_path / "aws-credentials"

    def renew(key):
        cloud.key = key
        file.write_text(profile(key))

    renew("FIRST")
    with store.begin() as draft:
        renew("SECOND")
        commit(draft, [[b"in the middle of a save"]])
    file.write_text("")  # as it is for a moment, while a tool writes it
    save(store, b"with the keys from before")

    renew("THIRD")
    rule = cloud.rule
    cloud.first(1, lambda request: request.method == "HEAD", lambda request: renew("FOURTH"))
    renewing = cloud.rule
    cloud.rule = lambda request: renewing(request) or rule(request)
    assert load(save(store, b"as a request is on its way")) == [b"as a request is on its way"]

    cloud.key = "NONE"
    with pytest.raises(PermissionError, match=r"ExpiredToken.*renew the credentials") as refused:
        store.is_empty()
    assert "hush" not in str(refused.value)


def test_keys_that_are_renewed_in_the_environment_are_picked_up(cloud, store, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s")
    for cloud.key in ("FIRST", "SECOND"):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", cloud.key)
        save(store, b"data")


def test_a_role_is_assumed_and_assumed_again_before_it_expires(cloud, store, tmp_path, monkeypatch):
    (tmp_path / "aws-credentials").write_text(profile("USER"))
    (tmp_path / "aws-config").write_text(
        "[profile lab]\nsource_profile=default\nrole_arn=arn:aws:iam::123456789012:role/trainer\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "lab")
    answers = iter([None, ("SHORT", 1), ("LONG", 60)])

    def security_token_service(request):
        assert key_of(request) == "USER" and b"Action=AssumeRole" in request.body
        if not (answer := next(answers)):
            return Reply(503)
        cloud.key, expiry = answer[0], in_minutes(answer[1]).isoformat()
        keys = {"AccessKeyId": cloud.key, "SecretAccessKey": "s", "SessionToken": "t"}
        result = xml("AssumeRoleResult", xml("Credentials", **keys, Expiration=expiry))
        return Reply(200, xml("AssumeRoleResponse", result))

    cloud.issuer, state = security_token_service, random.getstate()
    assert load(save(store, b"data")) == [b"data"]
    assert (cloud.key, random.getstate()) == ("LONG", state)

    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(PermissionError, match="'lab' has role_arn: pip install boto3"):
        store.is_empty()


def test_single_sign_on_says_to_log_in_and_then_works(cloud, store, tmp_path, monkeypatch):
    from botocore.credentials import SSOProvider

    cache, start = tmp_path / "sso", "https://lab.invalid/start"
    monkeypatch.setattr(SSOProvider, "_SSO_TOKEN_CACHE_DIR", str(cache))  # fixed at its import
    (tmp_path / "aws-config").write_text(
        f"[default]\nsso_start_url={start}\nsso_region=us-east-1\n"
        "sso_account_id=123456789012\nsso_role_name=trainer\n"
    )
    with pytest.raises(PermissionError, match="aws sso login"):
        store.is_empty()
    cache.mkdir(exist_ok=True)
    token = {"accessToken": "t", "expiresAt": in_minutes(60).isoformat()}
    (cache / f"{hashlib.sha1(start.encode()).hexdigest()}.json").write_text(json.dumps(token))
    keys = {"accessKeyId": "SSO", "secretAccessKey": "s", "sessionToken": "t"}
    keys["expiration"] = int(in_minutes(60).timestamp() * 1000)
    cloud.key, cloud.issuer = "SSO", lambda _: Reply(200, json.dumps({"roleCredentials": keys}))
    assert load(save(store, b"data")) == [b"data"]


def test_a_credential_process_is_asked_again_when_its_keys_are_refused(cloud, store, tmp_path):
    output = tmp_path / "output"
    (tmp_path / "aws-config").write_text(f"[default]\ncredential_process=cat {output}\n")
    for cloud.key in ("FIRST", "SECOND"):
        keys = {"Version": 1, "AccessKeyId": cloud.key, "SecretAccessKey": "s"}
        output.write_text(json.dumps(keys))
        save(store, b"data")


def test_a_missing_profile_is_named(store, monkeypatch, either_way):
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    with pytest.raises(PermissionError, match=r"'nobody'.*AWS_ACCESS_KEY_ID"):
        store.is_empty()
