"""What a run has asked of language models. It is written down with the next checkpoint or stop."""

import json
import threading
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import F, Q, Sum

from ledger.base.redaction import safe_text
from runs.engine import sql
from runs.engine.errors import InvalidInput, LeaseLost, OverBudget
from runs.models import Run, Step

LARGEST_BUDGET = 10**15
# Once a step's transcript is this long, its later turns are only counted.
TRANSCRIPT_CHARACTERS = 100_000


def checked_budget(tokens: object) -> int:
    if type(tokens) is not int or not 1 <= tokens <= LARGEST_BUDGET:
        raise InvalidInput(
            f"The token budget must be a whole number from 1 to {LARGEST_BUDGET:,}.", "token_budget"
        )
    return tokens


@dataclass
class Summary:
    """What the pages say of one step: a line, and its turns with a model."""

    text: str = ""
    turns: list[dict[str, Any]] = field(default_factory=list)
    characters: int = 0
    left_out: int = 0

    def transcript_json(self) -> str | None:
        whole = {"turns": self.turns, "left_out": self.left_out}
        return json.dumps(whole, ensure_ascii=False) if self.turns else None


# Set for each call of `run.parallel`, so that none gets another's line.
own_summary = ContextVar[Summary]("own_summary")


class Usage:
    def __init__(self, claim: sql.Claim) -> None:
        self.claim = claim
        self.turns, self.tokens = claim.turns, claim.tokens
        self.unsaved = Counter[str]()  # since the last checkpoint
        # Set while a batch's `work` runs. Each request to a model calls it first.
        self.batch_admits: Callable[[], None] | None = None
        self._summary = Summary()
        self._saving = Counter[str]()
        self._shared = Counter[str]()  # the part of `unsaved` that the run's row already has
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
        self._summary = summary

    def add(self, **counts: int) -> None:
        """Safe from any thread. The names are the run's columns."""
        with self._lock:
            self.unsaved.update(counts)
            self.turns += counts.get("turns", 0)
            self.tokens += counts.get("tokens_in", 0) + counts.get("tokens_out", 0)

    def transcribe(self, turn: dict[str, Any]) -> None:
        """Adds to the transcript of the step in hand. Safe from any thread."""
        own = own_summary.get(self._summary)
        with self._lock:
            if own.characters >= TRANSCRIPT_CHARACTERS:
                own.left_out += 1
            else:
                own.turns.append(turn)
                own.characters += len(json.dumps(turn, ensure_ascii=False))

    def check_budget(self) -> None:
        if (budget := self.claim.token_budget) is not None and self.tokens >= budget:
            # No count is given, since requests that are in flight will add to it.
            raise OverBudget(f"it has spent its budget of {budget:,} tokens")

    @property
    def has_unshared(self) -> bool:
        with self._lock:
            return self.unsaved != self._shared

    def share(self) -> None:
        """Commits the counts ahead of the checkpoint, for other ranges and against a crash.

        If a commit stands although its answer was lost, a repeat counts too much, never too little.
        """
        with self._lock:
            counts = self.unsaved - self._shared
        if counts and not self._add_to_the_run(counts):
            raise LeaseLost
        with self._lock:
            self._shared += counts

    def learn_of_other_ranges(self) -> None:
        """One statement, so tokens on their way from a range's row to the run's count once."""
        whole = self.claim.whole_id
        sums = Run.objects.filter(Q(pk=whole) | Q(range_of=whole)).aggregate(
            all_turns=Sum("turns"), tokens=Sum(F("tokens_in") + F("tokens_out"))
        )
        with self._lock:
            own = self.unsaved - self._shared
            self.turns = int(sums["all_turns"]) + own["turns"]
            self.tokens = int(sums["tokens"]) + own["tokens_in"] + own["tokens_out"]

    def save(self, step_id: int | None = None) -> None:
        """The counts stay unsaved until the caller's transaction commits, so it can be repeated."""
        with self._lock:
            self._saving = self.unsaved.copy()
            counts = self._saving - self._shared
        if counts:
            self._add_to_the_run(counts)
        if step_id:
            Step.objects.filter(pk=step_id).update(
                summary=safe_text(self.summary, 300),
                transcript_json=self._summary.transcript_json(),
            )
        transaction.on_commit(self.committed)

    def committed(self) -> None:
        with self._lock:
            self.unsaved -= self._saving
            self._shared -= self._saving
            self._saving, self._summary = Counter(), Summary()

    def _add_to_the_run(self, counts: Counter[str]) -> int:
        own = sql.fenced_run(self.claim)
        return own.update(**{name: F(name) + n for name, n in counts.items()})
