"""What a trial's runs wait for: the test's signals and answers, and the passing of time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import F

from ledger.base import clock
from ledger.base.reasons import Reason
from runs.engine import send_signal
from runs.models import Question, Rate, Run, State, Wait
from runs.models.rates import Deferral
from runs.models.run import NEVER
from runs.operations import answers

Signals = Mapping[str, Any] | Iterable[tuple[str, Any]]
Answers = Mapping[str, bool | dict[str, Any]]


class Surroundings:
    def __init__(self, signals: list[tuple[str, Any]], given_answers: Answers) -> None:
        self.signals, self.answers = signals, given_answers
        # Topics and questions' names.
        self.used: set[str] = set()
        # By the agent's clock. PostgreSQL's can't be moved, so its rows are moved instead.
        self._ends: dict[UUID, datetime] = {}
        self._travels = ExitStack()
        self._traveller: Any = None

    @contextmanager
    def in_place(self) -> Iterator[None]:
        with self._travels:
            yield

    def expect(self, run_id: UUID, end: clock.Duration | datetime | None) -> None:
        if isinstance(end, int | float):
            end = timedelta(seconds=end)
        if end is not None:
            self._ends[run_id] = end if isinstance(end, datetime) else datetime.now(UTC) + end

    def travel(self, by: timedelta) -> None:
        import time_machine

        if self._traveller is None:
            self._traveller = self._travels.enter_context(time_machine.travel(datetime.now(UTC)))
        self._traveller.shift(by)

    def move_on(self) -> bool:
        """For when no run is due. False if nothing more can happen."""
        waiting = Run.objects.filter(state=State.WAITING).order_by("pk")
        supplied = [
            self._signal(run) if run.reason == Reason.SIGNAL else self._answer(run)
            for run in waiting.filter(reason__in=[Reason.SIGNAL, Reason.QUESTION])
        ]
        return any(supplied) or self._skip_to(
            waiting.filter(due_at__lt=NEVER).order_by("due_at").first()
        )

    def lacking(self) -> str:
        """What the test would have to supply for a run to go on, or ""."""
        waiting = Run.objects.filter(state=State.WAITING).order_by("pk")
        if run := waiting.filter(reason=Reason.SIGNAL).first():
            return f"It waits for a signal. Give one with signals={{{_topic(run)!r}: ...}}."
        if run := waiting.filter(reason=Reason.QUESTION).first():
            return f"It waits for an answer. Give one with answers={{{run.step_name!r}: True}}."
        return ""

    def _signal(self, run: Run) -> bool:
        topic = _topic(run)
        values = [value for each, value in self.signals if each == topic]
        sent = run.signals.filter(topic=topic, key__startswith="test ").count()
        if sent >= len(values):
            return False
        self.used.add(topic)
        return send_signal(run, topic, values[sent], key=f"test {run.signals.count()}")

    def _answer(self, run: Run) -> bool:
        """A question that is asked again is left unanswered, so that the trial shows why."""
        if run.step_name not in self.answers or run.questions.filter(name=run.step_name)[1:]:
            return False
        given = self.answers[run.step_name]
        fields = given if isinstance(given, dict) else None
        answers.answer(run.pk, run.step_name, "test", approved=given is not False, values=fields)
        self.used.add(run.step_name)
        return True

    def _skip_to(self, first: Run | None) -> bool:
        if first is None or first.due_at is None:
            return False
        wanted = max(first.due_at - clock.now(), timedelta())
        before = clock.now()
        if (end := self._ends.pop(first.pk, None)) and first.reason in _TIMED:
            self.travel(max(end - datetime.now(UTC), timedelta()))
        left = max(wanted - (clock.now() - before), timedelta()) + timedelta(milliseconds=1)
        bring_waits_forward(left)
        Rate.objects.all().delete()
        return True


_TIMED = (Reason.SLEEP, Reason.SIGNAL, Reason.QUESTION)


def bring_waits_forward(by: timedelta) -> None:
    """Moves the times in their rows, as if that long had passed."""
    Wait.objects.update(since=F("since") - by, until=F("until") - by)
    Deferral.objects.update(until=F("until") - by)
    Question.objects.update(until=F("until") - by)
    Run.objects.filter(due_at__lt=NEVER).update(due_at=F("due_at") - by)
    Run.objects.filter(begins_at__lt=NEVER).update(begins_at=F("begins_at") - by)


def _topic(run: Run) -> str:
    return Wait.objects.get(step__run=run, step__name=run.step_name).topic
