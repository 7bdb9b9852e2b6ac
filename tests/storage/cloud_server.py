"""A stand-in on loopback for S3, Google Cloud Storage and Azure, which misbehaves on request.

It answers as each service's documentation says, and keeps its objects in memory. It checks no
signatures. Under `abfss` it has real folders, as an account with a hierarchical namespace does.
"""

import base64
import os
import re
import secrets
import threading
import zlib
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.utils import formatdate
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

BUCKET, ACCOUNT = "checkpoints", "lab"
AZURE_KEY = base64.b64encode(b"not-a-secret").decode()
DATE = formatdate(0, usegmt=True)
LEAST_PART_BYTES = 5 << 20


@dataclass
class Request:
    method: str
    bucket: str
    key: str
    query: dict
    headers: object
    body: bytes = field(repr=False)

    @property
    def deletes(self):
        in_bulk = "delete" in self.query or self.query.get("comp") == "batch"
        return in_bulk or (self.method == "DELETE" and "uploadId" not in self.query)

    def puts(self, suffix):
        return self.method == "PUT" and self.key.endswith(suffix)


@dataclass
class Reply:
    status: int
    body: bytes | str = b""
    headers: dict = field(default_factory=dict)


def xml(tag, *children, **leaves):
    inside = "".join(children) + "".join(xml(k, escape(str(v))) for k, v in leaves.items())
    return f"<{tag}>{inside}</{tag}>"


def error(status, code, **more):
    body = xml("Error", Code=code, Message="As the test asked.", **more)
    return Reply(status, f'<?xml version="1.0" encoding="UTF-8"?>\n{body}')


def texts(document, tag):
    elements = ElementTree.fromstring(document).iter()
    return [each.text for each in elements if each.tag.rpartition("}")[2] == tag]


class CloudServer(ThreadingHTTPServer):
    """`rule(request)` may return a `Reply` to send in place of the service's own."""

    daemon_threads = True
    request_queue_size = 256
    no_bucket, no_key = "NoSuchBucket", "NoSuchKey"

    def __init__(self, scheme):
        super().__init__(("127.0.0.1", 0), Handler)
        self.scheme, self.url = scheme, f"{scheme}://{BUCKET}"
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.objects, self.uploads, self.folders, self.seen = {}, {}, set(), []
        self.page = 1000
        self.rule = lambda request: None
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def handle_error(self, request, address):
        """Clients hang up when they time out."""

    def first(self, times, matches, rule):
        """Apply `rule`, or send it if it is a `Reply`, for the first few requests that match."""
        turns = iter(range(times, 0, -1))
        act = rule if callable(rule) else lambda request: rule
        self.rule = lambda request: act(request) if matches(request) and next(turns, 0) else None

    def stall(self, request):
        self.closing.wait()
        return Reply(500)

    def answer(self, request):
        with self._lock:
            if request.bucket != BUCKET:
                return error(404, self.no_bucket)
            return self.serve(request)

    def store(self, key, data):
        self.objects[key] = data
        return self.stamp(data)

    def stamp(self, data):
        return {"ETag": f'"{zlib.crc32(data[:4096])}-{len(data)}"', "Last-Modified": DATE}

    def get(self, request):
        if (data := self.objects.get(request.key)) is None:
            return error(404, self.no_key)
        if not (wanted := request.headers["Range"]):
            return Reply(200, data, self.stamp(data))
        first, last = map(int, re.findall(r"\d+", wanted))
        if not (piece := data[first : last + 1]):
            return error(416, "InvalidRange")
        span = f"bytes {first}-{first + len(piece) - 1}/{len(data)}"
        return Reply(206, piece, {**self.stamp(data), "Content-Range": span})

    def listing(self, prefix, after):
        """One page of keys and of folders, which end in `/`, and the token for the next."""
        known = [*self.objects, *(f"{folder}/" for folder in self.folders)]
        rests = (key[len(prefix) :] for key in known if key.startswith(prefix) and key != prefix)
        names = sorted({prefix + re.match(r"[^/]*/?", rest)[0] for rest in rests})
        names = [name for name in names if name > bytes.fromhex(after).decode()]
        token = names[self.page - 1].encode().hex() if len(names) > self.page else ""
        return names[: self.page], token


class S3Server(CloudServer):
    def variables(self):
        keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "not-a-secret"}
        return {"AWS_ENDPOINT_URL": self.endpoint, **keys}

    def serve(self, request):
        if request.query.get("list-type") == "2":
            return self.list(request.query)
        if "uploads" in request.query:
            self.uploads[id := secrets.token_hex(8)] = {}
            return Reply(200, xml("InitiateMultipartUploadResult", UploadId=id))
        if "uploadId" in request.query:
            return self.upload(request, request.query["uploadId"])
        if request.deletes:
            return self.delete(request)
        if request.method != "PUT":
            return self.get(request)
        if self.is_conditional(request) and request.key in self.objects:
            return error(412, "PreconditionFailed")
        return Reply(200, b"", self.store(request.key, request.body))

    def is_conditional(self, request):
        return request.headers["If-None-Match"] == "*"

    def list(self, query):
        names, token = self.listing(query.get("prefix", ""), query.get("continuation-token", ""))
        rows = [xml("CommonPrefixes", Prefix=name) for name in names if name.endswith("/")]
        rows += [
            xml("Contents", Key=name, Size=len(data), LastModified="1970-01-01T00:00:00Z")
            for name in names
            if (data := self.objects.get(name)) is not None
        ]
        more = {"NextContinuationToken": token} if token else {}
        return Reply(200, xml("ListBucketResult", *rows, **more))

    def upload(self, request, id):
        if id not in self.uploads:
            return error(404, "NoSuchUpload")
        if request.method == "PUT":
            self.uploads[id][request.query["partNumber"]] = request.body
            return Reply(200, b"", self.stamp(request.body))
        uploaded = self.uploads.pop(id)
        if request.method == "DELETE":
            return Reply(204)
        parts = [uploaded[number] for number in texts(request.body, "PartNumber")]
        if min(map(len, parts[:-1]), default=LEAST_PART_BYTES) < LEAST_PART_BYTES:
            return error(400, "EntityTooSmall")
        stamp = self.store(request.key, b"".join(parts))
        return Reply(200, xml("CompleteMultipartUploadResult", ETag=stamp["ETag"]))

    def delete(self, request):
        keys = [request.key] if request.key else texts(request.body, "Key")
        for key in keys:
            self.objects.pop(key, None)
        if request.key:
            return Reply(204)
        return Reply(200, xml("DeleteResult", *(xml("Deleted", Key=key) for key in keys)))


class GoogleServer(S3Server):
    """The XML API is S3's, but for its preconditions and its deletes."""

    def variables(self):
        return {"STORAGE_EMULATOR_HOST": self.endpoint}

    def is_conditional(self, request):
        return request.headers["x-goog-if-generation-match"] == "0"

    def delete(self, request):
        if not request.key:
            return error(400, "NotImplemented")
        return (
            error(404, "NoSuchKey") if self.objects.pop(request.key, None) is None else Reply(204)
        )


class AzureServer(CloudServer):
    no_bucket, no_key = "ContainerNotFound", "BlobNotFound"

    def __init__(self, scheme):
        super().__init__(scheme)
        self.deny_deletes = False
        if scheme == "abfss":
            self.url += f"@{ACCOUNT}.dfs.core.windows.net"

    def variables(self):
        fields = f"AccountName={ACCOUNT};AccountKey={AZURE_KEY};BlobEndpoint={self.endpoint}"
        # The second keeps every request on loopback, even if the first were not understood.
        return {"AZURE_STORAGE_CONNECTION_STRING": fields, "AZURE_STORAGE_ENDPOINT": self.endpoint}

    def store(self, key, data):
        if self.scheme == "abfss":
            self.folders.update(key[: slash.start()] for slash in re.finditer("/", key))
        self.uploads.pop(key, None)
        return super().store(key, data)

    def serve(self, request):
        key, operation = request.key, request.query.get("comp")
        if operation == "list":
            return self.list(request.query)
        if operation == "batch":
            return self.batch(request.body.decode())
        if operation == "block":
            self.uploads.setdefault(key, {})[request.query["blockid"]] = request.body
            return Reply(201)
        if operation == "blocklist":
            blocks = [
                self.uploads.get(key, {}).get(id) for id in texts(request.body, "Uncommitted")
            ]
            if None in blocks:
                return error(400, "InvalidBlockList")
            return Reply(201, b"", self.store(key, b"".join(blocks)))
        if request.method == "PUT":
            if request.headers["If-None-Match"] == "*" and key in self.objects:
                return error(409, "BlobAlreadyExists")
            return Reply(201, b"", self.store(key, request.body))
        if key in self.folders and key not in self.objects:
            return Reply(200, b"", {**self.stamp(b""), "x-ms-resource-type": "directory"})
        return self.get(request)

    def list(self, query):
        names, token = self.listing(query.get("prefix", ""), query.get("marker", ""))
        rows = [xml("BlobPrefix", Name=name) for name in names if name.endswith("/")]
        for name in filter(self.objects.__contains__, names):
            size = len(self.objects[name])
            known = {"Last-Modified": DATE, "Content-Length": size, "Content-Type": "text/plain"}
            rows.append(xml("Blob", xml("Properties", **known), Name=name))
        return Reply(200, xml("EnumerationResults", xml("Blobs", *rows), NextMarker=token))

    def batch(self, body):
        answers = []
        for id, path in re.findall(r"Content-ID: (\d+).*?DELETE (\S+)", body, re.DOTALL):
            status = self.delete(unquote(path.partition("?")[0]).split("/", 2)[2])
            answers.append(
                f"--answer\r\nContent-Type: application/http\r\nContent-ID: {id}\r\n\r\n"
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Length: 0\r\n\r\n"
            )
        kind = {"Content-Type": "multipart/mixed; boundary=answer"}
        return Reply(202, "".join(answers) + "--answer--\r\n", kind)

    def delete(self, key):
        if self.deny_deletes:
            return 403
        if key not in self.folders:
            return 404 if self.objects.pop(key, None) is None else 202
        if self.listing(f"{key}/", "")[0]:
            return 409
        self.folders.remove(key)
        return 202


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        path, _, query = self.path.partition("?")
        bucket, _, key = unquote(path).lstrip("/").partition("/")
        length = int(self.headers["Content-Length"] or 0)
        if len(body := self.rfile.read(length)) < length:
            return
        fields = dict(parse_qsl(query, keep_blank_values=True))
        request = Request(self.command, bucket, key, fields, self.headers, body)
        self.server.seen.append(request)
        reply = self.server.rule(request) or self.server.answer(request)
        request.body = b""
        data = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response_only(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond


SERVERS = {"s3": S3Server, "gs": GoogleServer, "az": AzureServer, "abfss": AzureServer}


@contextmanager
def serving(scheme, monkeypatch, folder):
    """Yield a server, with the environment pointing there and nowhere else."""
    with SERVERS[scheme](scheme) as server:
        for name in list(os.environ):
            if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "SNAPSHOT_RETRY", "SNAPSHOT_S3")):
                monkeypatch.delenv(name)
        host = server.endpoint.removeprefix("http://")
        variables = {
            "AWS_CONFIG_FILE": folder / "aws-config",
            "AWS_SHARED_CREDENTIALS_FILE": folder / "aws-credentials",
            "AWS_EC2_METADATA_DISABLED": "true",
            "GCE_METADATA_HOST": host,
            "GCE_METADATA_IP": host,
            "IDENTITY_ENDPOINT": f"{server.endpoint}/identity",
        }
        for name, value in (variables | server.variables()).items():
            monkeypatch.setenv(name, str(value))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
