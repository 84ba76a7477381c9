"""Keeps a file's chunks beside SQLite's database until it is known that they all fit.

The database never shrinks, and on a full disk it can't even delete. A spool gives its space back.
"""

import errno
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable
from pathlib import Path

from django.db import connection

from runs.engine.errors import BadFile

# What is left free for everything else, or a tenth of a disk that is small.
RESERVE_BYTES = 100_000_000
# The database's pages hold a chunk with up to this much to spare.
OVERHEAD = 0.1

Chunk = tuple[int, bytes]  # its end, and its data


def no_room() -> BadFile:
    return BadFile(
        "The database's disk has no room for this file, so none of it was kept. "
        "Free some space, or split the file.",
        "file",
    )


def spooled(
    chunks: Iterable[Chunk], on_progress: Callable[[], None]
) -> Generator[Chunk, None, None]:
    """The last comes first, so that the spool shrinks as the database grows."""
    folder = Path(connection.settings_dict["NAME"]).parent
    starts: list[tuple[int, int]] = []
    try:
        with tempfile.TemporaryFile(dir=folder) as spool:
            for end, data in chunks:
                _check_room(folder, len(data) + spool.tell() * OVERHEAD)
                starts.append((end, spool.tell()))
                spool.write(data)
                on_progress()
            for end, start in reversed(starts):
                spool.seek(start)
                data = spool.read()
                spool.truncate(start)
                # Half the reserve is enough here, since the database's log takes some.
                _check_room(folder, len(data), reserved=0.5)
                yield end, data
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise no_room() from None
        raise


def _check_room(folder: Path, wanted: float, reserved: float = 1) -> None:
    disk = shutil.disk_usage(folder)
    if disk.free - wanted < min(RESERVE_BYTES, disk.total / 10) * reserved:
        raise no_room()
