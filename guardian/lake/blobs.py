"""Content-addressed blobs, each named by the SHA-256 of its uncompressed content.

A blob's file holds the content itself, a Zstandard frame of it, or a chunk index. Successive
versions of a growing file share all chunks but those that changed.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from compression import zstd
from contextlib import suppress

lazy import numpy as np

from guardian.lake.stores import CorruptLakeError, ObjectStore, read_required
from guardian.model.run import compute_sha256

_INDEX_HEADER = b"guardian-chunks\n"
_INDEX = re.compile(_INDEX_HEADER + rb"(?:[0-9a-f]{64}\n)++")
_MIN_CHUNK_BYTES = 8 * 1024
_MAX_CHUNK_BYTES = 48 * 1024
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # Fibonacci hashing: 2**64 divided by the golden ratio


def write_blobs(
    store: ObjectStore, blobs: Mapping[str, bytes], chunked: Collection[str] = ()
) -> None:
    """Store `blobs`, which is {digest: content}. The digests in `chunked` are split into chunks."""
    chunk_files: dict[str, bytes] = {}
    blob_files = {}
    for digest, content in blobs.items():
        if digest in chunked and len(content) > _MAX_CHUNK_BYTES:
            chunks = [(compute_sha256(chunk), chunk) for chunk in _split_into_chunks(content)]
            chunk_files |= {f"chunks/{name}": _compress(chunk) for name, chunk in chunks}
            index = "".join(f"{name}\n" for name, _ in chunks)
            blob_files[f"blobs/{digest}"] = _INDEX_HEADER + index.encode()
        else:
            blob_files[f"blobs/{digest}"] = _compress(content)
    store.create_all(chunk_files)
    store.create_all(blob_files)


def read_blob(store: ObjectStore, digest: str) -> bytes:
    """The verified, uncompressed content. Raises CorruptLakeError."""
    return _read_content(store, f"blobs/{digest}")


def copy_blob(source: ObjectStore, target: ObjectStore, digest: str) -> None:
    chunked = [digest] if _list_chunks(source, digest) else []
    write_blobs(target, {digest: read_blob(source, digest)}, chunked)


def delete_blobs(store: ObjectStore, digests: Collection[str], retained: Collection[str]) -> None:
    """Delete the blobs `digests`, and those of their chunks that no `retained` blob lists."""
    chunks = {name for digest in digests for name in _list_chunks(store, digest)}
    for digest in retained if chunks else ():
        chunks.difference_update(_list_chunks(store, digest))
    # Chunks go first, so that an interrupted deletion can find the rest from the index.
    for name in (*chunks, *(f"blobs/{digest}" for digest in digests)):
        store.delete(name)


def _compress(content: bytes) -> bytes:
    return min(content, zstd.compress(content), key=len)


def _read_content(store: ObjectStore, name: str) -> bytes:
    directory, _, digest = name.partition("/")
    content = read_required(store, name)
    if compute_sha256(content) == digest:
        return content
    if directory == "blobs" and (chunks := _parse_index(content)):
        content = b"".join(_read_content(store, chunk) for chunk in chunks)
    else:
        with suppress(zstd.ZstdError):
            content = zstd.decompress(content)
    if compute_sha256(content) != digest:
        raise CorruptLakeError(store.location, name, "does not match its hash")
    return content


def _list_chunks(store: ObjectStore, digest: str) -> list[str]:
    return _parse_index(store.read(f"blobs/{digest}") or b"")


def _parse_index(stored: bytes) -> list[str]:
    """The file names of the chunks, or an empty list if `stored` is not an index."""
    digests = stored.decode().split()[1:] if _INDEX.fullmatch(stored) else []
    return [f"chunks/{digest}" for digest in digests]


def _split_into_chunks(content: bytes) -> Iterator[bytes]:
    """Content-defined chunking: each chunk ends at the offset whose next 8 bytes hash lowest.

    The boundaries after an insertion therefore soon coincide with the previous version's again.
    """
    windows = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    start = 0
    while len(content) - start > _MAX_CHUNK_BYTES:
        candidates = windows[start + _MIN_CHUNK_BYTES : start + _MAX_CHUNK_BYTES]
        end = start + _MIN_CHUNK_BYTES + int((candidates * np.uint64(_HASH_MULTIPLIER)).argmin())
        yield content[start:end]
        start = end
    yield content[start:]
