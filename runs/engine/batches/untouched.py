"""`save` may be called again, so no call may see what one that was rolled back has changed."""

import pickle
from io import BytesIO
from typing import Any

from django.db.models import Model

from ledger.base.redaction import describe


class Untouched:
    """A shard's records as they were before its first `save`. The bytes never leave the process."""

    def __init__(self, records: list[Any]) -> None:
        self._bytes, self._obstacle = BytesIO(), ""
        try:
            _Pickler(self._bytes).dump(records)
        except Exception as error:  # it matters only if `save` is called again
            self._obstacle = describe(error)

    def copy(self) -> list[Any]:
        if self._obstacle:
            raise RuntimeError(
                f"`save` must be repeated, and its records can't be copied ({self._obstacle})"
            )
        records: list[Any] = pickle.loads(self._bytes.getvalue())
        return records


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Django would find a row's model by its app, which need not be installed."""
        if isinstance(value, Model) and not value._meta.app_config:
            return object.__new__, (type(value),), value.__reduce__()[2]
        return NotImplemented
