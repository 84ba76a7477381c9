"""Files that are named by path. From a browser, only those in the folders set aside for it."""

import os
from collections.abc import Iterable
from pathlib import Path

from django.conf import settings

from runs.engine.batches.outputs import format_for
from runs.engine.errors import InvalidInput


def named_file(text: str, *, anywhere: bool = False) -> Path:
    if not text.isprintable():
        raise InvalidInput("A file's path can't hold control characters.", "file")
    if anywhere:
        return Path(os.path.abspath(os.path.expanduser(text)))
    return _set_aside(text, "From here, a file")


def result_file(text: str, inputs: Iterable[str] = ()) -> Path:
    """Where a night's result may go, whoever named it. It raises a ValueError if not there."""
    if not text.isprintable():
        raise InvalidInput("A file's path can't hold control characters.", "file")
    path = _set_aside(text, "A night's result")
    format_for(path)
    if os.path.realpath(path) in map(os.path.realpath, filter(None, inputs)):
        raise InvalidInput("A night's result can't replace a file that its schedule reads.", "file")
    return path


def _set_aside(text: str, what: str) -> Path:
    folders: list[Path] = settings.CHECKPOINTS_FILES
    path = Path(os.path.normpath(folders[0] / text))
    real = Path(os.path.realpath(path))
    if not any(real.is_relative_to(os.path.realpath(folder)) for folder in folders):
        allowed = ", ".join(map(str, folders))
        raise InvalidInput(f"{what} must be in {allowed} (CHECKPOINTS_FILES).", "file")
    return path
