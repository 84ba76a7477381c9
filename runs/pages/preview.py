"""A file as the start form has read it: a copy that can be started, or a question about it."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from django.core import signing
from django.core.files.uploadedfile import UploadedFile

from ledger.base import values
from runs.engine.batches import originals
from runs.engine.batches.choosing import UnclearFile
from runs.engine.batches.paths import named_file
from runs.engine.batches.uploads import discard, take_snapshot
from runs.engine.errors import InvalidInput
from runs.files import Choices, Layout, sheets_in
from runs.models import Snapshot, SnapshotChunk
from runs.operations.retention import UNUSED_SNAPSHOT

_signer = signing.TimestampSigner(salt="file preview")


@dataclass
class Previewed:
    """What a person was shown, and what the form said when it was read."""

    name: str
    path: str
    encoding: str
    choices: Choices
    layout: Layout = field(default_factory=Layout)
    sheets: list[Layout] = field(default_factory=list)
    snapshot: Snapshot | None = None
    original: Snapshot | None = None
    # With no snapshot: the choice that must be made first, and why.
    asks: str = ""
    why: str = ""

    @property
    def columns(self) -> list[str]:
        return values.decode(self.snapshot.columns_json) if self.snapshot else []

    def signed(self) -> str:
        plain = {
            "choices": self.choices.stored(),
            "layout": self.layout.stored(),
            "sheets": [each.stored() for each in self.sheets],
            "snapshot": self.snapshot and self.snapshot.pk,
            "original": self.original and self.original.pk,
        }
        return _signer.sign_object(vars(self) | plain, compress=True)

    @classmethod
    def of(cls, signed: str) -> Self | None:
        try:
            plain = _signer.unsign_object(signed, max_age=UNUSED_SNAPSHOT / 2)
            whole = {
                "choices": Choices.from_stored(plain["choices"]),
                "layout": Layout.from_stored(plain["layout"]),
                "sheets": [Layout.from_stored(each) for each in plain["sheets"]],
                "snapshot": plain["snapshot"] and Snapshot.objects.get(pk=plain["snapshot"]),
                "original": Snapshot.objects.filter(pk=plain["original"]).first(),
            }
            return cls(**plain | whole)
        except (signing.BadSignature, Snapshot.DoesNotExist):
            return None

    def drop_original(self) -> None:
        if self.original:
            discard(self.original)
            self.original = None


def read_on_the_server(path: str, encoding: str, choices: Choices) -> Previewed:
    file = named_file(path)
    return _read(file, Previewed(file.name, path, encoding, choices))


def read_upload(upload: "UploadedFile[bytes]", encoding: str, choices: Choices) -> Previewed:
    asked = Previewed(upload.name or "", "", encoding, choices)
    if hasattr(upload, "temporary_file_path"):
        copy = _read(Path(upload.temporary_file_path()), asked)
    else:
        with _on_disk(upload.chunks()) as file:
            copy = _read(file, asked)
    if (upload.size or 0) <= originals.LARGEST_BYTES:
        copy.original = originals.keep_original(copy.name, upload.chunks(originals.CHUNK_BYTES))
    return copy


def read_upload_again(shown: Previewed, encoding: str, choices: Choices) -> Previewed:
    gone = InvalidInput(
        f"Choose {shown.name} again to have it read in another way: the file itself was not kept.",
        "file",
    )
    if not shown.original:
        raise gone
    try:
        with _on_disk(originals.original_bytes(shown.original)) as file:
            return _read(
                file, Previewed(shown.name, "", encoding, choices, original=shown.original)
            )
    except SnapshotChunk.DoesNotExist:
        raise gone from None


@contextmanager
def _on_disk(chunks: Iterable[bytes]) -> Iterator[Path]:
    """A file is read more than once, by its path."""
    with tempfile.NamedTemporaryFile() as copy:
        copy.writelines(chunks)
        copy.flush()
        yield Path(copy.name)


def _read(file: Path, copy: Previewed) -> Previewed:
    """Meanings were given to the columns last shown, and stay with those that are still there."""
    meanings, copy.choices = copy.choices.columns, replace(copy.choices, columns={})
    try:
        snapshot = take_snapshot(file, copy.name, encoding=copy.encoding, choices=copy.choices)
    except UnclearFile as unclear:
        copy.asks, copy.why = unclear.field, unclear.problems[0].sentence
        copy.layout = unclear.layout or Layout()
    else:
        copy.snapshot, copy.layout = snapshot, Layout.from_stored(snapshot.layout_json)
        still = {name: meanings[name] for name in copy.columns if name in meanings}
        copy.choices = replace(Choices.from_stored(snapshot.choices_json), columns=still)
        snapshot.choices_json = copy.choices.stored()
        snapshot.save(update_fields=["choices_json"])
    if copy.asks == "sheet" or copy.layout.sheet:
        copy.sheets = sheets_in(file, with_rows=copy.asks == "sheet")
    return copy
