"""Finding out that an agent's code, or its path, has changed under a run."""

from ledger.base import values
from ledger.base.reasons import Reason
from ledger.models import MAY_STAND, Entry, State
from runs.engine.attempt import Attempt
from runs.engine.errors import Stop
from runs.engine.receipts import REFUSED, UNDO_OF
from runs.engine.sql import SavedStep
from runs.models import Child, Mending, Step


def check_all_replayed(attempt: Attempt) -> None:
    """What the agent no longer asks for might be about to be done again, under another name."""
    left = [step for step in attempt.saved.values() if step.state != Step.State.RELEASED]
    effects = {step.entry_id: step.name for step in left if step.entry_id and step.state != REFUSED}
    if effects and (entry := Entry.objects.filter(pk__in=effects, state__in=MAY_STAND).first()):
        happened = "has happened" if entry.state == State.CONFIRMED else "may have happened"
        raise _skipped(attempt, effects[entry.pk], f"The {entry} {happened} in this run", "entry")
    for step in left:
        if done := _what_it_did(attempt, step):
            raise _skipped(attempt, step.name, f"The step {step.name!r} {done}", "step")


def _what_it_did(attempt: Attempt, step: SavedStep) -> str:
    match step.kind:
        case Step.Kind.TRANSACTION if step.saved:
            return "has committed its transaction"
        case Step.Kind.SHARDS if values.decode(step.value_json or "{}").get("saves"):
            return "has saved shards to your tables"
        case Step.Kind.CHILDREN:
            children = Child.objects.filter(step__run=attempt.claim.run_id, step__name=step.name)
            return "has started children" if children.exists() else ""
        case Step.Kind.EFFECT if step.name.startswith(UNDO_OF):
            # Its effect replays as if it stood, even after an admin has finished the undo.
            effect = step.name.removeprefix(UNDO_OF)
            return "has begun an undo" if effect in attempt.replayed else ""
    return ""


def _skipped(attempt: Attempt, step_name: str, what: str, to_release: str) -> Stop:
    mendings = Mending.objects.filter(run=attempt.claim.whole_id)
    changed, way_back = (
        ("its corrected input or its code has changed its path", "Put that back")
        if mendings.exclude(input_after_json="").exists()
        else ("its code or its path has changed", "Restore the code")
    )
    return Stop(
        Reason.EFFECT_SKIPPED,
        f"{what}, but the agent no longer asks for it, so {changed}. "
        f"{way_back} and resume, or have an admin release the {to_release} from this run.",
        step_name=step_name,
    )
