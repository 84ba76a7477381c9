"""A run's turns with a model, and the steps that those turns led to."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Left

from ledger.base import values
from ledger.base.redaction import safe_text
from runs.models import Checkpoint, Run, Step
from runs.models.history import steps_set_aside

# No more of a checkpoint is read, and then shown.
READ_CHARACTERS, SHOWN_CHARACTERS = 50_000, 8000
# How `durable()` names a turn and its calls.
_OF_A_TURN = r"(^|, )turn [0-9]+(,|$)"
# And the step that fails if a turn's answer ends the run.
_A_VERDICT = r"(^|, )turn [0-9]+(, try [0-9]+)?, its answer$"
# In 0.1.0, a step that had asked a model had no other mark than a summary that began so.
_OLD_SUMMARY = r"^[0-9,]+ tokens[.]"
_A_TURN = Q(kind=Step.Kind.STEP) & (
    Q(transcript_json__isnull=False) | Q(summary__regex=_OLD_SUMMARY)
)

LABELS = {
    "instructions": "Instructions",
    "prompt": "Prompt",
    "answer": "The model answers",
    "thinking": "The model thinks",
    "refusal": "The model refuses",
    "call": "The model calls",
    "result": "Result of",
    "failed": "Failure of",
    "denied": "Not approved:",
    "retried": "Asked to try again",
}


@dataclass
class Passage:
    """One step of the conversation."""

    step: Step
    turns: list[dict[str, Any]] = field(default_factory=list)
    left_out: int = 0  # further turns, which were not kept
    is_old: bool = False  # saved with no transcript
    # What a tool's step saved, if no later turn shows that.
    outcome: dict[str, Any] | None = None

    @property
    def has_results(self) -> bool:
        return any("tool" in part for turn in self.turns for part in turn.get("sent", ()))


def has_conversation(run: Run) -> bool:
    return bool(run.turns) and run.steps.filter(_A_TURN).exists()


def stopped_by_an_answer(run: Run) -> bool:
    return bool(run.turns and re.search(_A_VERDICT, run.step_name))


def turns_set_aside(run: Run) -> bool:
    return steps_set_aside(run.pk).filter(_A_TURN).exists()


def steps_of_conversation(run: Run) -> QuerySet[Step]:
    """From its first turn on. Nothing marks a tool's effect or question, so all of those show."""
    first = run.steps.filter(_A_TURN).order_by("pk").values_list("pk", flat=True).first()
    if first is None:
        return run.steps.none()
    unfinished = Q(name=run.step_name) & ~Q(state=Step.State.DONE)
    led_to = Q(name__regex=_OF_A_TURN) | Q(kind__in=[Step.Kind.EFFECT, Step.Kind.ASK])
    return run.steps.filter(_A_TURN | led_to | unfinished, pk__gte=first)


def passages(run: Run, step_ids: list[int]) -> list[Passage]:
    last = Checkpoint.objects.filter(step=OuterRef("pk"), number=OuterRef("saved"))
    beginning = Subquery(last.values(text=Left("value_json", READ_CHARACTERS)))
    steps = run.steps.filter(pk__in=step_ids).select_related("entry", "wait")
    beyond = run.steps.filter(_A_TURN, pk__gt=max(step_ids, default=0)).order_by("pk").first()
    found, told = [], bool(beyond and _passage(beyond, "").has_results)
    for step in steps.annotate(beginning=beginning).order_by("-pk"):
        passage = _passage(step, step.beginning or "")
        if passage.turns:
            told = passage.has_results
        elif step.kind == Step.Kind.STEP and step.beginning and not told:
            passage.outcome = _outcome(step.beginning)
        found.append(passage)
    return found[::-1]


def _passage(step: Step, value_json: str) -> Passage:
    if step.transcript_json:
        passage = Passage(step, **json.loads(step.transcript_json))
    elif step.kind == Step.Kind.STEP and re.match(_OLD_SUMMARY, step.summary):
        passage = Passage(step, [_old_turn(step, value_json)], is_old=True)
    else:
        return Passage(step)
    for turn in passage.turns:
        turn["parts"] = [*turn.get("sent", ()), *turn["answer"]]
        for part in turn["parts"]:
            part["label"] = LABELS.get(part["kind"]) or part["kind"].replace("-", " ").capitalize()
    return passage


def _old_turn(step: Step, value_json: str) -> dict[str, Any]:
    """A turn of `durable()` saved the model's response. Of an `ask`, the summary is all."""
    match _decoded(value_json):
        case [{"kind": "response", "parts": list(parts), "usage": dict(usage)} as response]:
            kinds = {"text": "answer", "tool-call": "call"}
            answer = [
                {
                    "kind": kinds.get(part["part_kind"], part["part_kind"]),
                    "tool": part.get("tool_name", ""),
                    **_shown(part.get("content", part.get("args", ""))),
                }
                for part in parts
            ]
            return {
                "answer": answer,
                "finish_reason": response.get("finish_reason"),
                "tokens_in": usage.get("input_tokens", 0),
                "tokens_out": usage.get("output_tokens", 0),
            }
    return {"answer": [{"kind": "summary", "text": step.summary}]}


def _outcome(value_json: str) -> dict[str, Any] | None:
    if len(value_json) >= READ_CHARACTERS:
        return {"text": _shown(value_json)["text"], "is_cut": True}
    match value := _decoded(value_json):
        case None:
            return None
        case {"result": result, "more": _}:
            return _shown(result)
    return _shown(value)


def _decoded(value_json: str) -> Any:
    with suppress(ValueError):  # it may be only the beginning
        return values.decode(value_json)
    return None


def _shown(value: Any) -> dict[str, Any]:
    whole = value if isinstance(value, str) else values.as_json(value)
    text = safe_text(whole, SHOWN_CHARACTERS, links_kept=True)
    return {"text": text, "cut_from": len(whole) if len(whole) > SHOWN_CHARACTERS else 0}
