"""An uploaded file's own bytes, kept while it is previewed so that it can be read in another way.

They lie in the chunks of a snapshot that no run is given, so any host has them, and pruning takes
those of a preview that was abandoned.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from django.db import OperationalError

from ledger.base import clock, values
from runs.engine.batches.uploads import discard
from runs.models import Snapshot

LARGEST_BYTES = 100 * 1024**2
CHUNK_BYTES = 1024**2


def keep_original(name: str, chunks: Iterable[bytes]) -> Snapshot | None:
    """None if the database has no room for it, since a preview can do without."""
    original = Snapshot(name=values.storable(name), created_at=clock.now())
    with suppress(OperationalError):
        original.save()
        for chunk in chunks:
            original.count += 1
            original.chunks.create(end=original.count, data=zlib.compress(chunk, 1))
        original.save()
        return original
    if original.pk:
        discard(original)
    return None


def original_bytes(original: Snapshot) -> Iterator[bytes]:
    """Raises SnapshotChunk.DoesNotExist if it is discarded meanwhile."""
    for number in range(1, original.count + 1):
        yield zlib.decompress(original.chunks.get(end=number).data)
