"""Where a question stands, in the words that the pages, the commands and the API all use."""

from runs.models import Question, State


def why_closed(question: Question) -> str:
    """Empty while it can be answered."""
    if question.answered_at is None:
        if Question.objects.open().filter(pk=question.pk).exists():
            return ""
        question.refresh_from_db()  # It may have been answered since it was read.
    if question.superseded:
        later = Question.objects.filter(step=question.step_id, pk__gt=question.pk)
        if after := later.order_by("pk").first():
            return f"The run has asked again. {after.why_again}"
    if not question.outcome and (mending := question.step.mending):
        return f"Its step was set aside by {mending.by}, so it needs no answer."
    if question.outcome == Question.Outcome.TIMED_OUT:
        return "Its time ran out before anyone answered."
    if question.outcome:
        return f"It was already {question.outcome} by {question.by}."
    if question.run.state == State.CANCELLED:
        return f"{question.run} was cancelled, so it needs no answer."
    return f"{question.run} is no longer asking this."
