"""What the steps' table and a step's page say of each kind of step."""

from collections.abc import Sequence

from django.urls import reverse
from django.utils.html import format_html

from ledger.pages.formats import duration, exact
from runs.models import Checkpoint, Question, Run, Step
from runs.status.children import totals
from runs.status.phrases import quoted

Kind = Step.Kind


def step_notes(run: Run, steps: Sequence[Step]) -> list[tuple[Step, str]]:
    """Each with its note, in a fixed number of queries. They come with their `wait`."""

    def of_kind(kind: str) -> list[Step]:
        return [step for step in steps if step.kind == kind]

    read = run.signals.filter(read_by__in=[step.name for step in of_kind(Kind.WAIT)])
    topics = dict(read.values_list("read_by", "topic"))
    asked = Question.objects.filter(step__in=of_kind(Kind.ASK), superseded=False).listed()
    questions = {each.step_id: each for each in asked}
    children = totals(of_kind(Kind.CHILDREN))
    changes = Checkpoint.objects.filter(step__in=of_kind(Kind.CHANGED), value_json="true")
    changed = set(changes.values_list("step", flat=True))

    def note(step: Step) -> str:
        match step.kind:
            case Kind.SLEEP:
                return _sleep(step)
            case Kind.WAIT:
                # A signal was read by the step that now has this name, never by one set aside.
                return _wait(step, None if step.mending_id else topics.get(step.name))
            case Kind.ASK:
                return _ask(step, questions.get(step.pk))
            case Kind.TRANSACTION if step.saved:
                return "Its writes were committed with its checkpoint, once."
            case Kind.TRANSACTION:
                return "A transaction. None of its writes is committed."
            case Kind.CHILDREN:
                return _children(step, children.get(step.pk, 0))
            case Kind.CHANGED if step.pk in changed:
                return "This run takes the new path."
            case Kind.CHANGED if step.saved:
                return "This run had already passed here, so it keeps the old path."
        return ""

    return [(step, note(step)) for step in steps]


def _sleep(step: Step) -> str:
    wait = getattr(step, "wait", None)
    if not (wait and wait.until):
        return "A sleep."
    if wait.until <= wait.since:
        return "Its time had already come, so it didn't sleep."
    # A span that was worked out as a time is a hair short of a round one.
    length = duration((wait.until - wait.since).total_seconds(), slack=0.05)
    return f"{'Slept for' if step.saved else 'A sleep of'} {length}, until {exact(wait.until)}."


def _wait(step: Step, topic_read: str | None) -> str:
    if topic_read is not None:
        return f"Read the signal {quoted(topic_read)}."
    wait = getattr(step, "wait", None)
    signal = f"signal {quoted(wait.topic)}" if wait else "signal"
    if step.saved:
        return f"No {signal} came in time, so its fallback was saved."
    return f"A wait for {'the' if wait else 'a'} {signal}{_deadline(step)}."


def _ask(step: Step, question: Question | None) -> str:
    if question is None:
        return "A question."
    asked = format_html('<a href="{}">{}</a>', question.get_absolute_url(), quoted(question.text))
    if question.outcome == Question.Outcome.TIMED_OUT:
        return format_html("{} Nobody answered in time.", asked)
    if question.outcome:
        return format_html("{} {} by {}.", asked, question.get_outcome_display(), question.by)
    return format_html("{} For an {} to answer{}.", asked, question.role, _deadline(step))


def _deadline(step: Step) -> str:
    wait = getattr(step, "wait", None)
    return f", until {exact(wait.until)}" if wait and wait.until and not step.saved else ""


def _children(step: Step, count: int) -> str:
    wait = getattr(step, "wait", None)
    if not count:
        return "It had no children to start." if step.saved else ""
    pace = f", {wait.concurrency:,} at a time" if wait and wait.concurrency else ""
    listed = reverse("checkpoints:children", args=[step.run_id], query={"step": step.pk})
    whom = f"{count:,} {'child' if count == 1 else 'children'}"
    return format_html('<a href="{}">{}</a>{}.', listed, whom, pace)
