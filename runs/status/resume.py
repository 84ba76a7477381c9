"""What Resume will do, from a stopped run's checkpoints and its ledger entries."""

from dataclasses import dataclass
from datetime import datetime

from ledger.base.reasons import Reason
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry
from ledger.models import State as EntryState
from ledger.protocol import may_resend
from runs.engine.effects import met_the_refusal
from runs.models import Run, State, Step
from runs.status.conversation import stopped_by_an_answer
from runs.status.entries import asks_for_another, money_asked

NAMED = 3
REFUSALS = (Reason.REFUSED, Reason.REFUSED_FOR_GOOD)
# Blocks that a change of code or settings ends, which the ledger can't see.
_MENDED_OUTSIDE = (Reason.EFFECT_SKIPPED, Reason.PROVIDER_CHANGED)


@dataclass(frozen=True)
class ResumePreview:
    sentence: str
    # If set, Resume is off, and the way out is on this entry's page.
    obstacle: Entry | None = None
    # Only another request can help, so the usual way out is to correct the run's input.
    needs_correction: bool = False
    # It has spent its tokens. The way on is the form on its page that raises its budget.
    needs_budget: bool = False


def preview_resume(
    run: Run, step: Step | None, effects: list[Step], now: datetime
) -> ResumePreview:
    """`step` is the one that it stopped at, and `effects` those that it had saved."""
    for each in [*effects, *filter(None, [step])]:
        if each.entry and (why := _obstacle(run, each, each == step, now)):
            final = each == step and bool(final_refusal(run, each)) and not each.entry.undoes_id
            return ResumePreview(f"Resume is off: {why}.", each.entry, needs_correction=final)
    entries = [each.entry for each in effects if each.entry]
    done = [entry for entry in entries if entry.state == EntryState.CONFIRMED]
    # An admin has said that these, which the run had done, are to be done after all.
    anew = [each for each in effects if _is_to_be_sent(each.entry)]
    again = " and ".join(_to_send(each) for each in anew if each != step)
    # After a halt the agent may well do its work again, under other names.
    steps = len(done) if run.reason == Reason.HALTED else run.steps_done - len(anew)
    parts = [
        again and f"Sends {again} again, as amended.",
        _kept(run, done, steps),
        _next(run, step, now),
    ]
    spent = run.reason == Reason.OVER_BUDGET
    return ResumePreview(" ".join(filter(None, parts)), needs_budget=spent)


def final_refusal(run: Run, step: Step) -> str:
    """Why Resume is off, if the step that the run stopped at asks for what is never sent again."""
    entry = step.entry
    if not (entry and step.request_json and run.reason in REFUSALS):
        return ""
    if entry.called_off or not entry.final_refusal(step.request_json):
        return ""
    way_out = (
        "An admin can do it another way, and record that"
        if entry.undoes_id
        else "An admin can correct the run's input, so that it asks for something else"
    )
    return f"the {entry.noun} was refused for good, and is never sent again as it is. {way_out}"


def outlasts_its_key(entry: Entry | None, until: datetime) -> bool:
    """Whether a doubt will be past settling once a wait is over."""
    return bool(entry and entry.state == EntryState.UNKNOWN and not _way_to_settle(entry, until))


def _obstacle(run: Run, step: Step, stopped_here: bool, now: datetime) -> str:
    entry = step.entry
    if not entry or run.reason in _MENDED_OUTSIDE:
        return ""
    if stopped_here and (why := final_refusal(run, step)):
        return why
    if entry.state in (EntryState.REVERSING, EntryState.REVERSED):
        return f"the {entry.noun} is {entry.get_state_display().lower()}"
    blocked = stopped_here and run.state == State.BLOCKED and entry.changed_at <= run.changed_at
    if entry.state in UNSETTLED and (blocked or not _way_to_settle(entry, now)):
        return f"the {entry.noun} may have happened, and only an admin can settle that"
    contradicted = entry.blocks_as_contradicted
    differs = entry.state not in DID_NOT_HAPPEN and asks_for_another(step)
    return (
        f"an admin must review the {entry.noun} first" if blocked or contradicted or differs else ""
    )


def _is_to_be_sent(entry: Entry | None) -> bool:
    return entry is not None and entry.state in DID_NOT_HAPPEN and not entry.called_off


def _to_send(step: Step) -> str:
    assert step.entry
    money = money_asked(step)
    return f"{step.entry.noun} of {money}" if money else step.entry.noun


def _way_to_settle(entry: Entry, now: datetime) -> str:
    action = entry.declared_action()
    if action is None:  # the workers may know it, and would block rather than guess
        return f"Settles whether {entry.noun} happened before it goes on."
    if action.find:
        return f"Asks the provider whether {entry.noun} happened, and never does it twice."
    if may_resend(action, entry, now):
        sent = f"{entry.noun} of {entry.money}" if entry.money else entry.noun
        return f"Sends {sent} again under the same key, so it can't happen twice."
    return ""


def _kept(run: Run, done: list[Entry], steps: int) -> str:
    if run.records_done:
        return f"Keeps {run.records_done:,} record{'' if run.records_done == 1 else 's'}."
    named = [f"{entry.noun} ({_proof(entry)})" for entry in done[:NAMED]]
    if (rest := steps - len(named)) > 0:
        named.append(f"{rest:,} saved step{'' if rest == 1 else 's'}")
    return f"Skips {' and '.join(named)}." if named else ""


def _proof(entry: Entry) -> str:
    how = "" if entry.undoes_id else entry.description.wording.confirmed
    return (f"{how} as " if how else "") + _short(entry.confirmation_id)


def _next(run: Run, step: Step | None, now: datetime) -> str:
    if run.reason == Reason.OVER_BUDGET:
        return "Resume alone won't help: it goes on only with a larger budget."
    if run.reason == Reason.RESULT_NOT_WRITTEN:
        return "Only writes the night's result, to the path that its schedule now names."
    if run.reason == Reason.EFFECT_SKIPPED:
        return "It blocks again, unless the code or the input that led there has been put back."
    entry = step.entry if step else None
    if entry and entry.state in UNSETTLED:
        return _way_to_settle(entry, now)
    if entry and entry.called_off and entry.state in DID_NOT_HAPPEN:
        return f"It sends nothing for this {entry.noun}, which an admin has called off or replaced."
    if step and entry and entry.state == EntryState.REFUSED:
        unseen = step.refusal_seen != entry.generation and not asks_for_another(step)
        if unseen and met_the_refusal(run.pk, entry):
            return f"Stops again at once, to show that {entry.noun} has been refused since."
        return f"Tries {_to_send(step)} again, as a new request."
    if step and entry and entry.state == EntryState.UNSENT:
        tried = step.failures and not asks_for_another(step)
        return f"Tries {_to_send(step)} again." if tried else f"Sends {_to_send(step)}."
    if step and entry and entry.state == EntryState.CONFIRMED and not step.saved:
        return f"Takes {entry.noun} as done ({_proof(entry)}), and sends nothing for it."
    if step and not entry and run.reason in (Reason.UNDO_CALLED_OFF, Reason.CANNOT_UNDO):
        return "It blocks again, unless what held its undo back has been dealt with."
    if run.reason == Reason.HALTED and stopped_by_an_answer(run):
        return "Asks the model again for its last answer."
    if step and run.reason == Reason.HALTED:
        return f"Goes on past {_short(step.name, 60)}, where its agent halted it."
    if step and step.kind == Step.Kind.SHARDS and step.state != Step.State.DONE:
        if step.ranges.exists():
            return "Each range goes on after its last saved shard."
        return f"Goes on at shard {step.saved + 1:,}."
    if run.file_path and not run.snapshot_id:
        return "Reads the file again."
    if step and not entry and step.state not in (Step.State.DONE, Step.State.RELEASED):
        return f"Tries {_short(step.name, 60)} again."
    return (
        "Goes on from there."
        if run.steps_done or run.records_done
        else "Starts from the beginning."
    )


def _short(text: str, most: int = 18) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
