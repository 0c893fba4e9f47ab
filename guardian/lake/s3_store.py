"""The object store on a prefix of an S3 bucket, configured by the AWS_* variables."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import timedelta
from functools import partial

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store
from platformdirs.unix import Unix

from guardian.lake.stores import LocalStore, StoreUnavailableError, read_verified
from guardian.model.errors import GuardianError
from guardian.model.run import compute_sha256

MAX_RETRIES = 6  # with exponential backoff, a few seconds in total
READ_TIMEOUT = timedelta(seconds=30)
_INITIAL_BACKOFF_SECONDS = 0.1
_SIGNAL_POLL_SECONDS = 0.1
_MAX_CONCURRENT_REQUESTS = 16
_CACHE_EXPIRY_SECONDS = 7 * 24 * 3600
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


class S3ObjectStore:
    """Queries read local copies in `cache`, which are never stale because files are immutable.

    `outbox` is the local directory for commits that could not be uploaded.
    """

    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        endpoint = next(filter(None, map(os.environ.get, _ENDPOINT_VARIABLES)), "")
        key = compute_sha256(f"{endpoint} {self.location}".encode())[:16]
        directories = Unix("guardian")  # the XDG layout, on macOS too
        self.cache = directories.user_cache_path.absolute() / "lakes" / key
        self.outbox = directories.user_state_path.absolute() / "outbox" / key
        bucket, _, prefix = location.removeprefix("s3://").rstrip("/").partition("/")
        try:
            if not bucket:
                raise ValueError("it names no bucket")
            self._client = S3Store(
                bucket,
                prefix=prefix or None,
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "timeout": "120s",
                    "read_timeout": READ_TIMEOUT,
                },
                retry_config={"max_retries": MAX_RETRIES, "retry_timeout": READ_TIMEOUT},
            )
        except (BaseError, ValueError) as error:
            raise GuardianError(
                f"Cannot open the lake at {location}: {_format_cause(error)}. "
                "Give s3://bucket/prefix, and check the AWS_* variables."
            ) from None

    def create(self, name: str, content: bytes) -> bool:
        return self._send_request(partial(self._put_if_absent, name, content))

    def create_all(self, files: Mapping[str, bytes]) -> None:
        self._send_requests(partial(self._put_if_absent, *item) for item in files.items())

    def replace(self, name: str, content: bytes) -> None:
        self._send_request(lambda: self._client.put(name, content))

    def read(self, name: str) -> bytes | None:
        return self._send_request(partial(self._get_object, name))

    def delete(self, name: str) -> None:
        LocalStore(self.cache).delete(name)
        self._send_request(partial(self._delete_object, name))

    def list_names(self, directory: str) -> list[str]:
        objects = self._send_request(lambda: self._client.list(directory).collect())
        return sorted(item["path"] for item in objects)

    def get_local_paths(self, files: Mapping[str, str]) -> list[str]:
        missing = [item for item in files.items() if not self._touch_cached_file(item[0])]
        if missing:
            self._send_requests(partial(self._download_file, *item) for item in missing)
            self._evict_unused_files()
        return LocalStore(self.cache).get_local_paths(files)

    def _put_if_absent(self, name: str, content: bytes) -> bool:
        for retry in range(1 + MAX_RETRIES):
            with suppress(AlreadyExistsError):
                self._client.put(name, content, mode="create")
                return True
            # S3 also answers 409 while another conditional write is in progress, which may fail.
            with suppress(FileNotFoundError):
                self._client.head(name)
                return False
            time.sleep(_INITIAL_BACKOFF_SECONDS * 2**retry)
        raise OSError(f"it reports a conflict for {name}, but that object does not exist")

    def _get_object(self, name: str) -> bytes | None:
        try:
            return bytes(self._client.get(name).bytes())
        except FileNotFoundError as error:
            if "NoSuchBucket" in str(error):
                raise
        return None

    def _delete_object(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._client.delete(name)

    def _touch_cached_file(self, name: str) -> bool:
        with suppress(OSError):
            os.utime(self.cache / name)
            return True
        return False

    def _download_file(self, name: str, sha256: str) -> None:
        LocalStore(self.cache).replace(name, read_verified(self, name, sha256))

    def _evict_unused_files(self) -> None:
        for path in self.cache.glob("*/*.parquet"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - _CACHE_EXPIRY_SECONDS:
                    path.unlink()

    def _send_request[T](self, request: Callable[[], T]) -> T:
        return self._send_requests([request])[0]

    def _send_requests[T](self, requests: Iterable[Callable[[], T]]) -> list[T]:
        results: list[T] = []
        try:
            for group in itertools.batched(requests, _MAX_CONCURRENT_REQUESTS, strict=False):
                futures = list(map(_start_daemon_thread, group))
                # polars installs its SIGINT handler with SA_RESTART, which resumes an untimed wait.
                while wait(futures, _SIGNAL_POLL_SECONDS).not_done:
                    pass
                results += [future.result() for future in futures]
        except (BaseError, OSError) as error:
            raise StoreUnavailableError(
                f"Cannot reach the lake at {self.location}: {_format_cause(error)}. "
                "Check the bucket, the network and the AWS_* variables."
            ) from None
        return results


def _start_daemon_thread[T](request: Callable[[], T]) -> Future[T]:
    """obstore blocks in native code, where signal handlers cannot run, so the caller only waits.

    A ThreadPoolExecutor would join its blocked threads at exit.
    """
    future: Future[T] = Future()

    def run_request() -> None:
        try:
            future.set_result(request())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_request, daemon=True).start()
    return future


def _format_cause(error: Exception) -> str:
    """obstore's message on one line, without the Rust debug dump that follows it."""
    return " ".join(str(error).partition("\n\nDebug source")[0].split())
