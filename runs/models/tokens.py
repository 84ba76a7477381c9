import hashlib
import secrets

from django.db import models, transaction

from ledger.base import clock
from ledger.models import AuditEvent

VERBS = {
    "start": "Start runs",
    "read": "List and read runs and their notes",
    "resume": "Resume runs",
    "mend": "Correct a stopped run's input, and redo its steps",
    "cancel": "Pause and cancel runs",
    "note": "Add notes",
    "signal": "Send signals",
    "answer": "Answer questions",
    "ledger": "Read the ledger",
    "metrics": "Read /metrics",
}
PREFIX = "ckpt_"


class Token(models.Model):
    """Only a hash of the secret is kept. A name is never reused, so the log stays unambiguous."""

    name = models.CharField(max_length=100, unique=True)
    digest = models.CharField(max_length=64, unique=True)
    verbs = models.JSONField()
    agents = models.JSONField()  # none means all
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"token {self.name}"

    @classmethod
    @transaction.atomic
    def issue(
        cls, name: str, verbs: list[str], agents: list[str], by: str, secret: str = ""
    ) -> str:
        secret = secret or PREFIX + secrets.token_urlsafe(32)
        token = cls.objects.create(
            name=name,
            digest=_digest(secret),
            verbs=verbs,
            agents=agents,
            created_by=by,
            created_at=clock.now(),
        )
        AuditEvent.record(by, f"Made the {token} ({token.scope})")
        return secret

    @classmethod
    def holding(cls, secret: str) -> "Token | None":
        return cls.objects.filter(digest=_digest(secret), revoked_at=None).first()

    @classmethod
    def made_with(cls, secret: str) -> "Token | None":
        """Even if it has been revoked."""
        return cls.objects.filter(digest=_digest(secret)).first()

    @transaction.atomic
    def revoke(self, by: str) -> bool:
        """False if it had been revoked already."""
        live = Token.objects.filter(pk=self.pk, revoked_at=None).update(revoked_at=clock.now())
        if live:
            AuditEvent.record(by, f"Revoked the {self}")
        return bool(live)

    @property
    def scope(self) -> str:
        return f"{', '.join(self.verbs)}; for {', '.join(self.agents) or 'every agent'}"

    def covers(self, agent: str) -> bool:
        return not self.agents or agent in self.agents


def _digest(secret: str) -> str:
    """The secret is 256 bits that can't be guessed, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
