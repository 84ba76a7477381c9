"""Runs that stopped at the same stage of the same agent, as the runs of one outage do."""

from collections import Counter
from dataclasses import dataclass, field, replace
from uuid import UUID

from django.db.models import Case, Count, Exists, F, OuterRef, Value, When
from django.urls import reverse

from ledger.base.reasons import Reason
from runs.models import Child, Risk, Run
from runs.models.run import RunQuerySet
from runs.models.states import TROUBLED
from runs.status.words import counted

CAUSES_SHOWN = 8
CAUSE_CHARACTERS = 100  # a longer one was cut to this as it was stored

# A run's risk, but for three sorts of run of which its label would not be true.
OVER_BUDGET, PAUSED, TO_REVIEW = "over_budget", "paused", "review"
LABELS = {
    **dict(Risk.choices),
    OVER_BUDGET: "Over budget",
    TO_REVIEW: "To review",
    PAUSED: "Paused",
}
_NOT_FOR_DOUBT = (
    Reason.REQUEST_CHANGED,
    Reason.CONTRADICTED,
    Reason.UNDOING,
    Reason.CANNOT_UNDO,
    Reason.UNDONE,
    Reason.UNDO_CALLED_OFF,
    Reason.EFFECT_SKIPPED,
    Reason.EFFECT_RELEASED,
)
SHOWN_RISK = Case(
    When(risk=Risk.SAFE, pause_requested=True, then=Value(PAUSED)),
    When(reason__in=_NOT_FOR_DOUBT, then=Value(TO_REVIEW)),
    When(reason=Reason.OVER_BUDGET, then=Value(OVER_BUDGET)),
    default=F("risk"),
)


@dataclass
class Group:
    agent: str
    stage: str
    cause: str = ""  # narrows it to one
    parent: UUID | None = None  # narrows it to that run's children
    risks: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        return f"{counted(self.count, self.agent)} stopped" + (
            f" at {self.stage}" if self.stage else ""
        )

    @property
    def count(self) -> int:
        return self.risks.total()

    @property
    def path(self) -> str:
        query = {"agent": self.agent, "stage": self.stage}
        among = {"parent": str(self.parent)} if self.parent else {}
        return reverse("checkpoints:group", query=query | among)

    @property
    def split(self) -> str:
        return ", ".join(
            f"{self.risks[risk]:,} {label.lower()}"
            for risk, label in LABELS.items()
            if self.risks[risk]
        )

    @property
    def common_causes(self) -> list[tuple[str, str, int]]:
        """Each as it is stored, as it is shown, and with its count."""
        return [
            (
                cause,
                f"{cause.rpartition(' ')[0] or cause}…"
                if len(cause) == CAUSE_CHARACTERS
                else cause,
                count,
            )
            for cause, count in self.causes.most_common(CAUSES_SHOWN)
        ]

    @property
    def more_causes(self) -> int:
        return max(len(self.causes) - CAUSES_SHOWN, 0)

    def runs(self) -> RunQuerySet:
        runs = in_trouble(self.parent).filter(agent=self.agent, stage=self.stage)
        return runs.filter(cause=self.cause) if self.cause else runs

    def counted(self) -> "Group":
        found = groups(self.runs())
        self.risks, self.causes = (
            (found[0].risks, found[0].causes) if found else (Counter(), Counter())
        )
        return self


def in_trouble(parent: UUID | None = None) -> RunQuerySet:
    runs = Run.objects.filter(risk__isnull=False, state__in=TROUBLED)  # each has an index
    links = Child.objects.filter(run=OuterRef("pk"), step__run=parent)
    return runs.filter(Exists(links)) if parent else runs


def groups_of_children(parent: UUID) -> list[Group]:
    return [replace(group, parent=parent) for group in groups(in_trouble(parent))]


def groups(runs: RunQuerySet) -> list[Group]:
    """The largest first, in one query."""
    found: dict[tuple[str, str], Group] = {}
    rows = runs.values_list("agent", "stage", SHOWN_RISK, "cause").annotate(Count("state"))
    for agent, stage, risk, cause, count in rows:
        group = found.setdefault((agent, stage), Group(agent, stage))
        group.risks[risk or ""] += count
        group.causes[cause] += count
    return sorted(found.values(), key=lambda group: -group.count)
