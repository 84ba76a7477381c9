"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path


def write_whole(
    path: Path,
    parts: Iterable[bytes],
    writer: str,
    guard: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Once it returns, the file outlives a power cut. Until then, the old one is untouched.

    `guard` surrounds the renaming, and may refuse it. What crashes of the same `writer` have left
    in the folder is removed.
    """
    draft = path.with_name(f".{writer}-{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        with guard():
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
    for left in path.parent.glob(f".{writer}-*.part"):
        left.unlink(missing_ok=True)
    _sync(path.parent)


def make_folder(folder: Path) -> None:
    """With those above it, each as durable as the file that will go into it."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
