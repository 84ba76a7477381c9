import json
import uuid
from typing import ClassVar

from django.db import models


class Installation(models.Model):
    """One row. Keeps the keys of two installations that share a provider apart."""

    identity = models.UUIDField(default=uuid.uuid4)

    _last_read: ClassVar[uuid.UUID | None] = None

    @classmethod
    def key_for(cls, action: str, subject: str, generation: int) -> str:
        return derive_key(cls._read_identity(), action, subject, generation)

    @classmethod
    def last_identity(cls) -> uuid.UUID:
        """It may be stale, so the statement that saves a key made from it must check it."""
        return cls._last_read or cls._read_identity()

    @classmethod
    def _read_identity(cls) -> uuid.UUID:
        identity = cls._last_read = cls.objects.get().identity
        return identity


def derive_key(identity: uuid.UUID, action: str, subject: str, generation: int) -> str:
    """Derived, not random: a database restored from backup makes the same keys again."""
    return str(uuid.uuid5(identity, json.dumps([action, subject, generation])))
