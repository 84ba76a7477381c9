"""`save` may be called again, so no call may see what one that was rolled back has changed."""

import pickle
from io import BytesIO
from typing import Any

from django.db.models import Model, QuerySet

from ledger.base.redaction import describe


class Untouched:
    """A shard's records as they were before its first `save`. The bytes never leave the process."""

    def __init__(self, records: list[Any]) -> None:
        self._bytes = BytesIO()
        self._obstacle: Exception | None = None
        try:
            _Pickler(self._bytes).dump(records)
        except Exception as error:  # it matters only if `save` is called again
            self._obstacle = error

    def copy(self) -> list[Any]:
        try:
            if self._obstacle:
                raise self._obstacle
            return list(pickle.loads(self._bytes.getvalue()))
        except Exception as error:
            raise RuntimeError(
                f"`save` must be repeated, and its records can't be copied ({describe(error)})"
            ) from error


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Django would run a lazy queryset, and would look for a model among the installed apps."""
        if isinstance(value, QuerySet) and value._result_cache is None:
            return object.__new__, (type(value),), vars(value), None, None, _set_attributes
        if isinstance(value, Model) and not value._meta.app_config:
            return object.__new__, (type(value),), value.__reduce__()[2]
        return NotImplemented


def _set_attributes(target: object, attributes: dict[str, Any]) -> None:
    vars(target).update(attributes)
