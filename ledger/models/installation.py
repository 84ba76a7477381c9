import json
import uuid

from django.db import models


class Installation(models.Model):
    """One row. Keeps the keys of two installations that share a provider apart."""

    identity = models.UUIDField(default=uuid.uuid4)

    @classmethod
    def key_for(cls, action: str, subject: str, generation: int) -> str:
        """Derived, not random: a database restored from backup makes the same keys again."""
        return str(
            uuid.uuid5(cls.objects.get().identity, json.dumps([action, subject, generation]))
        )
