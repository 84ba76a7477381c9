"""Turns a path into unpacked bytes that are within the size limit and can be read again."""

import gzip
import os
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from . import limits
from .records import MissingFile, Refusal

# Larger chunks are no faster, and decoding them fragments the heap by tens of megabytes.
CHUNK_BYTES = 16 * 1024
GZIP_SIGNATURE = b"\x1f\x8b"
# A browser may pack a download that was packed already.
GZIP_LAYERS = 2


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        source: BinaryIO = stack.enter_context(_open(path))
        status = os.fstat(source.fileno())
        if stat.S_ISREG(status.st_mode):
            limits.check_size(status.st_size)
        elif stat.S_ISFIFO(status.st_mode):
            # The encoding is judged on the whole input, so a pipe has to be read twice.
            copy = stack.enter_context(tempfile.TemporaryFile())
            copy.writelines(_chunks_within_limit(source))
            source = copy
        else:
            raise Refusal("it is a device, not a file", "Give a file or a pipe")
        for _ in range(GZIP_LAYERS):
            if first_bytes(source, 2) == GZIP_SIGNATURE:
                source = cast(BinaryIO, stack.enter_context(gzip.open(source)))
                _check_gzip(source)
        yield source


def first_bytes(source: BinaryIO, count: int) -> bytes:
    """Leaves the source at its start."""
    source.seek(0)
    head = source.read(count)
    source.seek(0)
    return head


def _open(path: Path) -> BinaryIO:
    try:
        return open(path, "rb")
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise Refusal("there is no such file", "Check the path", MissingFile) from None
    except OSError as error:
        # Windows reports a folder as a matter of permission.
        if os.path.isdir(path):
            raise Refusal("it is a folder", "Give one of the files in it") from None
        if isinstance(error, PermissionError):
            raise Refusal(
                "permission to read it was denied",
                "Give this user read access, and close any program that has it open",
            ) from None
        raise


def _chunks_within_limit(source: BinaryIO) -> Iterator[bytes]:
    size = 0
    while chunk := source.read(CHUNK_BYTES):
        size += len(chunk)
        limits.check_size(size)
        yield chunk


def _check_gzip(source: BinaryIO) -> None:
    """Damage and size are found before the first record, and nothing is unpacked to disk."""
    try:
        for _ in _chunks_within_limit(source):
            pass
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise Refusal("its gzip data is cut short or damaged", "Copy or pack it again") from None
