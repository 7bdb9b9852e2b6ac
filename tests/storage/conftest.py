import os
import secrets
import shutil

import pytest

from tests.storage import cloud_server, s3_server
from tests.storage.places import CloudPlace, LocalPlace, S3Place


@pytest.fixture(scope="package")
def s3_port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    with s3_server.serving(folder) as port:
        yield port
    shutil.rmtree(folder)


@pytest.fixture
def s3(s3_port, monkeypatch, tmp_path):
    """A fresh prefix on the test server, with the environment pointing there and nowhere else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    endpoint = f"http://127.0.0.1:{s3_port}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3_server.KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3_server.SECRET)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
    return S3Place(s3_server.client(endpoint), f"runs/{secrets.token_hex(4)}")


@pytest.fixture
def proxy(s3, s3_port, monkeypatch):
    with s3_server.Proxy(s3_port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy


@pytest.fixture
def local(tmp_path):
    yield LocalPlace(tmp_path / "store")
    shutil.rmtree(tmp_path / "store", ignore_errors=True)


REMOTE = ["s3", *os.environ.get("TEST_CLOUDS", "").split()]
"""`make test-clouds` adds the schemes of `cloud_server`."""


@pytest.fixture(params=["local", *(pytest.param(name, marks=pytest.mark.slow) for name in REMOTE)])
def place(request, monkeypatch, tmp_path):
    """Where a store is: every test that takes this runs on each back end."""
    if request.param in ("local", "s3"):
        yield request.getfixturevalue(request.param)
    else:
        with cloud_server.serving(request.param, monkeypatch, tmp_path) as server:
            yield CloudPlace(server)
