"""An admin who reads the provider's record, and says only what it bears out."""

from ledger import amendments
from ledger.amendments import Kind, NotAmended
from ledger.models import UNSETTLED, State
from runs.engine import ledger_runs
from runs.models import Run
from runs.models.states import FINAL, MOVING
from runs.operations import control


def truths(world, entry):
    """The amendments that are both on offer and true."""
    gateway = world.gateway
    gateway.catch_up()
    if entry.undoes_id:
        absent = entry.request["confirmation_id"] not in gateway.refunds()
    else:
        absent = not gateway.standing()
    true = {
        Kind.HAPPENED: _confirmation_id(gateway, entry),
        Kind.DID_NOT_HAPPEN: absent,
        Kind.AGAIN: absent,
        Kind.REVERSED: not absent,  # `say` makes it so, with a refund by hand
    }
    offered = [kind for kind in amendments.available(entry) if true.get(kind, True)]
    return [Kind.UNDO, *offered] if amendments.can_undo(entry) else offered


def say(world, entry, kind):
    gateway = world.gateway
    if kind == Kind.UNDO:
        for run in Run.objects.filter(steps__entry=entry, state__in=MOVING):
            control.cancel(run.pk, "admin")
        ledger_runs.start_undo(entry.pk, entry.version, "admin", "returned")
        return
    # Beyond the promise: an override while a request really is on its way.
    override = not any(worker.key_in_flight for worker in world.frozen)
    try:
        amendments.amend(
            entry.pk,
            entry.version,
            kind,
            by="admin",
            reason="read the provider's record",
            confirmation_id=_confirmation_id(gateway, entry),
            override=override,
        )
    except NotAmended:
        if override:
            raise
        return
    if kind == Kind.REVERSED:
        gateway.perform(f"by hand {len(gateway.record)}", gateway.standing()[0])
    if kind == Kind.AGAIN and entry.state == State.REVERSED:
        gateway.charges_wanted += 1


def help_along(world, entry):
    """Makes the one amendment, if any, that the entry is waiting for."""
    undoing = entry.ledger_runs.filter(agent=ledger_runs.UNDO).exclude(state__in=FINAL)
    if entry.contradicted:
        wanted = [Kind.KEEP]
    elif entry.state in UNSETTLED:
        wanted = [Kind.HAPPENED, Kind.DID_NOT_HAPPEN]
    elif entry.state == State.REVERSING and not undoing.exists():
        wanted = [Kind.HAPPENED]
    elif entry.state == State.REVERSED:
        wanted = [Kind.AGAIN]
    else:
        wanted = [Kind.ACCEPT]
    if kinds := [kind for kind in truths(world, entry) if kind in wanted]:
        say(world, entry, kinds[0])


def _confirmation_id(gateway, entry):
    if entry.undoes_id:
        keys = set(entry.sends.values_list("key", flat=True))
        return next((done.id for done in gateway.record if done.key in keys), "")
    return next(iter(gateway.standing()), "")
