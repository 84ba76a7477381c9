"""Files that are named by path. From a browser, only those in the folders set aside for it."""

import os
from pathlib import Path

from django.conf import settings

from runs.engine.errors import InvalidInput


def named_file(text: str, *, anywhere: bool = False) -> Path:
    if not text.isprintable():
        raise InvalidInput("A file's path can't hold control characters.", "file")
    if anywhere:
        return Path(os.path.abspath(os.path.expanduser(text)))
    folders: list[Path] = settings.CHECKPOINTS_FILES
    path = Path(os.path.normpath(folders[0] / text))
    real = Path(os.path.realpath(path))
    if not any(real.is_relative_to(os.path.realpath(folder)) for folder in folders):
        allowed = ", ".join(map(str, folders))
        raise InvalidInput(f"From here, a file must be in {allowed} (CHECKPOINTS_FILES).", "file")
    return path
