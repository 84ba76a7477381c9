"""What a run has asked of language models. It is written down with the next checkpoint or stop."""

import threading
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass

from django.db import transaction
from django.db.models import F

from ledger.base.redaction import safe_text
from runs.engine import sql
from runs.models import Step


@dataclass
class Summary:
    """A line for the run's page, about one step."""

    text: str = ""


# Set for each call of `run.parallel`, so that none gets another's line.
own_summary = ContextVar[Summary]("own_summary")


class Usage:
    def __init__(self, claim: sql.Claim) -> None:
        self.claim = claim
        self.turns, self.tokens = claim.turns, claim.tokens
        self.unsaved = Counter[str]()
        self._summary = Summary()
        self._saving = Counter[str]()
        self._lock = threading.Lock()

    @property
    def summary(self) -> str:
        """For the step in hand."""
        return own_summary.get(self._summary).text

    @summary.setter
    def summary(self, text: str) -> None:
        own_summary.get(self._summary).text = text

    @property
    def has_news(self) -> bool:
        return bool(self.unsaved or self.summary)

    def take(self, summary: Summary) -> None:
        """From a call of `run.parallel`, whose step is about to be saved."""
        self.summary = summary.text

    def add(self, **counts: int) -> None:
        """Safe from any thread. The names are the run's columns."""
        with self._lock:
            self.unsaved.update(counts)
            self.turns += counts.get("turns", 0)
            self.tokens += counts.get("tokens_in", 0) + counts.get("tokens_out", 0)

    def save(self, step_id: int | None = None) -> None:
        """The counts stay unsaved until the caller's transaction commits, so it can be repeated."""
        with self._lock:
            counts = self._saving = self.unsaved.copy()
        if counts:
            sql.fenced_run(self.claim).update(**{name: F(name) + n for name, n in counts.items()})
        if step_id:
            Step.objects.filter(pk=step_id).update(summary=safe_text(self.summary, 300))
        transaction.on_commit(self.committed)

    def committed(self) -> None:
        with self._lock:
            self.unsaved -= self._saving
            self._saving, self.summary = Counter(), ""
