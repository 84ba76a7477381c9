"""`save` may be called again, so no call may see what one that was rolled back has changed."""

import pickle
from io import BytesIO
from typing import Any

from django.db.models import Model, QuerySet
from django.db.models.fields.files import FieldFile

from ledger.base.redaction import describe

# For each record. One may refer to the whole source, which every shard would otherwise copy.
MOST_OBJECTS, MOST_BYTES = 200, 100_000


class Untouched:
    """A shard's records as they were before its first `save`. The bytes never leave the process."""

    def __init__(self, records: list[Any]) -> None:
        self._originals: list[Any] | None = records
        self._bytes = self._obstacle = None
        try:
            self._bytes = _pickled(records)
        except Exception as error:  # it matters only if `save` is called again
            self._obstacle = describe(error)  # the error itself would keep the records in memory

    def take(self) -> list[Any]:
        """Gives the records themselves the first time, and copies after that."""
        originals, self._originals = self._originals, None
        if originals is not None:
            return originals
        if self._bytes:
            try:
                return _unpickled(self._bytes)
            except Exception as error:
                self._obstacle = describe(error)
        raise RuntimeError(
            f"`save` must be repeated, and its records can't be copied ({self._obstacle})"
        )


def _pickled(records: list[Any]) -> bytes:
    file = _Bounded(MOST_BYTES * len(records))
    _Pickler(file, MOST_OBJECTS * len(records)).dump(records)
    return file.getvalue()


def _unpickled(data: bytes) -> list[Any]:
    """The originals may have changed, so a second copy shows whether they compare by identity."""
    records: list[Any] = pickle.loads(data)
    if records != pickle.loads(data):
        raise pickle.UnpicklingError("a copy would not equal its record")
    return records


class _Bounded(BytesIO):
    def __init__(self, most: int) -> None:
        self._most = most

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._most:
            raise pickle.PicklingError(f"they hold over {MOST_BYTES:,} bytes each")
        return super().write(data)


class _Pickler(pickle.Pickler):
    def __init__(self, file: BytesIO, most_objects: int) -> None:
        super().__init__(file)
        self._objects_left = most_objects

    def reducer_override(self, value: Any) -> Any:
        """Django would drop a new file, run a lazy queryset, and look for a model's app."""
        self._objects_left -= 1
        if self._objects_left < 0:
            raise pickle.PicklingError(f"they hold over {MOST_OBJECTS} objects each")
        if isinstance(value, FieldFile) and not value._committed:  # type: ignore[attr-defined]
            raise pickle.PicklingError(f"the file {value.name} is not stored yet")
        if isinstance(value, QuerySet) and value._result_cache is None:
            return object.__new__, (type(value),), vars(value), None, None, _set_attributes
        if isinstance(value, Model) and not value._meta.app_config:
            return object.__new__, (type(value),), value.__reduce__()[2]
        return NotImplemented


def _set_attributes(target: object, attributes: dict[str, Any]) -> None:
    vars(target).update(attributes)
