"""Against MinIO on loopback, with dummy keys."""

import os
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import polars as pl
import pytest

from guardian.lake import compaction, open_lake, s3_store
from guardian.lake.s3_store import S3ObjectStore
from guardian.lake.stores import StoreUnavailableError
from guardian.model.errors import GuardianError
from tests.lake.conftest import create_batch, read_all_rows

KEY, SECRET = "dummy-key", "dummy-secret"


class Minio:
    def __init__(self, program, directory):
        (directory / "data" / "team").mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.argv = [program, "server", "--quiet", "--address", self.address, directory / "data"]
        self.variables = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": directory}
        self.variables |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        self.process = None

    def start(self):
        if self.process:
            return
        self.process = subprocess.Popen(self.argv, env=self.variables, stderr=subprocess.DEVNULL)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while self.process.poll() is None:
            with suppress(OSError), direct.open(f"http://{self.address}/minio/health/cluster"):
                return
            time.sleep(0.05)
        pytest.fail("MinIO did not start")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


@pytest.fixture(scope="module")
def minio(need, tmp_path_factory):
    server = Minio(need("minio"), tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def dummy_keys(monkeypatch, tmp_path):
    """Without keys, an S3 client would ask the cloud's metadata service for some."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
        monkeypatch.setattr(s3_store, "MAX_RETRIES", 1)
        yield


@pytest.fixture
def url(minio, dummy_keys, monkeypatch, tmp_path):
    minio.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{minio.address}")
    return f"s3://team/{tmp_path.name}/my laké [1]"


def test_commands_use_a_bucket_as_they_use_a_directory(url, cli):
    Path("a.json").write_text('{"latency_ms": 1}')
    run_id = cli("compare", "a.json", "a.json", "--lake", url, "--json").json["run_id"]
    result = cli("lake", "sql", "SELECT run_id, verdict FROM verdicts", "--lake", url, "--json")
    assert result.json == [{"run_id": run_id, "verdict": "ok"}]
    assert open_lake(url).verify().commits == 1


def test_many_writers_lose_nothing(url, monkeypatch):
    monkeypatch.setattr(compaction, "COMPACTION_INTERVAL_COMMITS", 7)
    with ThreadPoolExecutor(8) as pool:
        added = pool.map(lambda n: open_lake(url).append(create_batch(f"run{n // 2}")), range(24))
        assert sorted(added) == [0] * 12 + [2] * 12
    lake = open_lake(url)
    assert lake.sql("SELECT count(*), count(DISTINCT run_id) FROM measurements").row(0) == (36, 12)
    assert len(lake.files("runs")) < 12
    assert lake.verify().ok


def test_merge_works_in_both_directions(url, populated_lake):
    remote, copy = open_lake(url), open_lake("copy")
    remote.merge(populated_lake)
    remote.compact()
    copy.merge(url)
    assert read_all_rows(populated_lake) == read_all_rows(remote) == read_all_rows(copy)


@pytest.mark.parametrize("entry_arrives", [False, True])
def test_run_survives_server_failure_during_commit(url, minio, monkeypatch, caplog, entry_arrives):
    create = S3ObjectStore.create

    def create_and_stop_server(store, name, content):
        if name.endswith(".json"):
            if entry_arrives:
                create(store, name, content)
            minio.stop()
        return create(store, name, content)

    lake = open_lake(url)
    with monkeypatch.context() as patch:
        patch.setattr(S3ObjectStore, "create", create_and_stop_server)
        assert lake.append(create_batch("unsent")) == 2
    (outbox_path,) = Path("state").absolute().glob("guardian/outbox/*/*")
    assert f"guardian lake merge {outbox_path} --lake '{url}'" in caplog.text
    assert open_lake(outbox_path).measurements("unsent").height == 3
    minio.start()
    assert lake.verify().ok
    assert lake.measurements("unsent").height == 3 * entry_arrives
    open_lake(url).append(create_batch("next"))
    assert lake.sql("SELECT run_id FROM run_events ORDER BY 1").rows() == [("next",), ("unsent",)]
    assert lake.measurements("unsent").height == 3
    assert lake.verify().ok
    assert not outbox_path.exists()


def test_a_lost_response_does_not_store_a_run_twice(url, monkeypatch):
    def create_twice(store, name, content, create=S3ObjectStore.create):
        create(store, name, content)
        return create(store, name, content)

    monkeypatch.setattr(S3ObjectStore, "create", create_twice)
    assert open_lake(url).append(create_batch("once")) == 2
    result = open_lake(url).verify()
    assert (result.ok, result.commits) == (True, 1)


def test_a_wrong_bucket_or_key_is_one_line_and_no_empty_lake(url, monkeypatch):
    with pytest.raises(GuardianError, match=r"^Cannot reach .*NoSuchBucket.*variables\.$"):
        open_lake("s3://mistyped/lake").sql("FROM runs")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy")
    with pytest.raises(GuardianError, match=r"^Cannot reach .*SignatureDoesNotMatch.*\.$"):
        open_lake(url).prepare()


def test_an_unreachable_store_is_known_before_anything_is_measured():
    with pytest.raises(StoreUnavailableError, match="Cannot reach the lake at s3://team/lake"):
        open_lake("s3://team/lake").prepare()


@pytest.mark.parametrize("location", ["s3://", "s3://team/a//b", "gs://team/lake"])
def test_a_bad_address_is_a_clear_error(location):
    with pytest.raises(GuardianError, match="s3://bucket/prefix"):
        open_lake(location)


@contextmanager
def serve_mock_store(monkeypatch, handle_put):
    """An empty store on loopback. `handle_put` maps the path of a PUT to the response's status."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        do_HEAD = do_GET

        def do_PUT(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(handle_put(self.path))
            self.send_header("ETag", '"1"')
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        try:
            yield
        finally:
            server.shutdown()


def test_store_that_ignores_conditional_writes_is_refused(monkeypatch):
    paths = set()
    with (
        serve_mock_store(monkeypatch, lambda path: paths.add(path) or 200),
        pytest.raises(GuardianError, match="ignores conditional writes"),
    ):
        open_lake("s3://team/lake").append(create_batch("run"))
    assert paths == {"/team/lake/log/.guardian-probe"}


def test_conflict_response_is_retried_with_backoff(monkeypatch):
    statuses = iter([409, 409, 200])
    delays = []
    monkeypatch.setattr(s3_store, "MAX_RETRIES", 2)
    monkeypatch.setattr(s3_store.time, "sleep", delays.append)
    with serve_mock_store(monkeypatch, lambda _: next(statuses)):
        assert S3ObjectStore("s3://team/lake").create("log/entry", b"x")
    assert delays == [0.1, 0.2]


def test_signal_interrupts_frozen_store_and_saves_run_to_outbox(monkeypatch):
    released = threading.Event()
    has_responded = threading.Event()

    def freeze_and_interrupt(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(20)
        has_responded.set()
        return 200

    with serve_mock_store(monkeypatch, freeze_and_interrupt):
        with pytest.raises(KeyboardInterrupt):
            open_lake("s3://team/lake").append(create_batch("unsent"))
        assert not has_responded.is_set()
        released.set()
    (outbox_path,) = Path("state").glob("guardian/outbox/*/*")
    assert open_lake(outbox_path).measurements("unsent").height == 3


def test_purge_deletes_objects_and_cached_copies(url):
    lake = open_lake(url)
    lake.append(create_batch("leaky", name="sensitive"))
    lake.append(create_batch("other"))
    read_all_rows(lake)
    lake.compact()

    assert lake.purge("leaky").blobs == 1

    store = S3ObjectStore(url)
    assert len(store.list_names("blobs")) == 1
    names = store.list_names("measurements")
    contents = [*map(store.read, names), *map(Path.read_bytes, store.cache.glob("*/*.parquet"))]
    assert {run_id for data in contents for run_id in pl.read_parquet(data)["run_id"]} == {"other"}
    assert lake.verify().ok
