"""What an amendment will lead to, in the words that the admin reads before saving it."""

from typing import Any

from ledger import holds
from ledger.amendments import Earlier, Kind
from ledger.base.money import Money
from ledger.base.reasons import Reason
from ledger.book import Book
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry, State
from ledger.proposals import may_ask_otherwise
from ledger.protocol import answers

_DEALT_WITH = "is no longer listed as needing a person"


def consequence(entry: Entry, kind: str) -> str:
    match kind:
        case Kind.HAPPENED if entry.state == State.CONFIRMED:
            return f"The {entry.noun} stands under the ID that you give. Nothing is sent."
        case Kind.HAPPENED if entry.undoes:
            return _undone_already(entry) or (
                f"The {entry.undoes.noun} will show as undone, and nothing more will be sent."
            )
        case Kind.HAPPENED if entry.state == State.REVERSING:
            return f"The undo will not be sent, and the {entry.noun} stands."
        case Kind.HAPPENED if entry.state == State.REVERSED:
            return (
                f"Only if the provider shows that the undo failed. The {entry.noun} will stand "
                "again, and can be undone a second time."
            )
        case Kind.HAPPENED if entry.proposed_json and not entry.awaits_its_proposal:
            return (
                f"The {_of(entry, entry.money)} counts as done, as it was sent. The run that asks "
                "for something else stays blocked until you accept its request, or choose to do it "
                f"again.{_unless_known(entry)}"
            )
        case Kind.HAPPENED:
            return (
                f"A run that goes on takes the {_of(entry, entry.money_if_happened)} as done, and "
                f"sends nothing for it.{_unless_known(entry)}{_gone_on_without(entry)}"
            )
        case Kind.DID_NOT_HAPPEN:
            return f"{_next_send(entry)}. If it did happen after all, that may be the second time."
        case Kind.AGAIN:
            return (
                f"{_next_send(entry)} again, under a new key, whatever came before.{_left(entry)}"
            )
        case Kind.REVERSED:
            both = "as having happened, and " if entry.state in UNSETTLED else ""
            return (
                f"The {entry.noun} will show {both}as undone. A run that needs it stays blocked "
                "until it is cancelled, or you choose to do it again."
            )
        case Kind.ACCEPT:
            other = f", for {entry.other_money}," if entry.other_money else ""
            return (
                f"The next resume takes this {_of(entry, entry.money)} as meeting the new request"
                f"{other} too. Nothing is sent, and any difference is yours to settle."
            )
        case Kind.KEEP if entry.left_standing and not entry.blocks_as_contradicted:
            earlier = ", ".join(entry.left_standing.split("\n"))
            return (
                f"The earlier {entry.noun} ({earlier}) stays in the statement, and {_DEALT_WITH}."
            )
        case Kind.KEEP if entry.contradicted:
            return f"The entry stays as it is, and its contradiction {_DEALT_WITH}."
        case Kind.KEEP if entry.left_in_doubt:
            return (
                f"The entry stays as it is. The earlier {entry.noun} that is in doubt stays listed "
                "until someone settles it."
            )
        case Kind.KEEP:
            return f"The entry stays as it is, and {_DEALT_WITH}."
        case Kind.RELEASE:
            return (
                f"The next resume goes on without this {entry.noun}, which stays as it is, unless "
                "the agent still asks for it. If the agent now asks for the same thing under "
                "another name, that will be sent too."
            )
    return _undoing(entry, entry.confirmation_id, entry.money)


def name_of(earlier: Earlier) -> str:
    movement, of = earlier.movement, f" of {earlier.money}" if earlier.money else ""
    if not movement:
        return f"The earlier {earlier.entry.noun}{of} under the key {earlier.key}"
    return f"The earlier {movement.noun}{of} ({movement.confirmation_id or 'done outside'})"


def consequence_for(earlier: Earlier, kind: str) -> str:
    name, entry = name_of(earlier), earlier.entry
    if kind == Kind.UNDO:
        assert earlier.movement
        return _undoing(entry, earlier.movement.confirmation_id, earlier.money, "the earlier one, ")
    if kind == Kind.KEEP:
        return f"{name} stays in the statement, and {_DEALT_WITH}."
    if kind == Kind.REVERSED:
        return f"{name} will show as undone. Say so only if the provider shows it."
    if kind == Kind.HAPPENED:
        again = _undone_already(entry, of_earlier=True) if entry.undoes_id else ""
        return f"{name} will be added to the statement. {again}".rstrip()
    if earlier.is_undo:
        return f"{name} will be taken out of the totals, so what it undid stands again."
    return (
        f"{name} will be taken out of the totals." if earlier.movement else f"{name} {_DEALT_WITH}."
    )


def _unless_known(entry: Entry) -> str:
    known = entry.money_if_happened and entry.movements.exists()
    return " An ID that is already among its movements keeps its own amount." if known else ""


def _gone_on_without(entry: Entry) -> str:
    if entry.undoes_id or entry.awaits_its_proposal:
        return ""
    taken = answers.was_taken_as_refused(entry, Book(entry), entry.key)
    return " A run has gone on without it, so it will be listed as needing a person." * taken


def _undone_already(undo: Entry, *, of_earlier: bool = False) -> str:
    """What "It happened" does to an effect that counts as undone without it; or ""."""
    assert undo.undoes
    book, noun = Book(undo.undoes), undo.undoes.noun
    if not of_earlier and book.stand_in_for(undo):
        return (
            f"The {noun} already shows as undone, on an admin's word and with no ID. "
            f"This {undo.noun} takes the place of that one, so the totals stay as they are."
        )
    effect = book.by_id(undo.undoes_movement_id)
    assert effect
    if not (undos := book.undos_of(effect)):
        return ""
    names = " and ".join(each.confirmation_id or "one done outside" for each in undos)
    return (
        f"The {noun} has ALREADY been undone, by {names}. This records ANOTHER "
        f"{_of(undo, undo.money)}: save it only if the provider shows both."
    )


def _undoing(entry: Entry, confirmation_id: str, money: Money | None, which: str = "") -> str:
    book = Book(entry)
    effect = book.named(confirmation_id)
    before = [each for each in book.movements if effect and each.reverses_id == effect.pk]
    undone = [each.confirmation_id for each in before if each.undo_entry_id]
    warning = f"It has ALREADY been undone once, as {undone[-1]}. " if undone else ""
    undos = entry.undos.filter(undoes_movement=effect)
    if undos.filter(left_in_doubt__gt="").exists():
        warning += "It may ALREADY have been undone: an earlier try is still in doubt. "
    if undos.filter(state__in=DID_NOT_HAPPEN, called_off=False).exists():
        warning += "This takes the place of an undo that was begun, and has not happened. "
    asked = entry.description.wording.undo_request
    if asked and (money or "{amount}" not in asked):
        asked = asked.replace("{amount}", str(money))
    else:
        asked = f"undo the {_of(entry, money)}"
    held = " It is on hold, so it waits for the release." * holds.is_held(entry.base_action)
    return (
        f"{warning}The provider will be asked, once, to {asked}. This can't be taken back. "
        f"It undoes {which}{confirmation_id}.{held}"
    )


def _of(entry: Entry, money: Money | str | None) -> str:
    return f"{entry.noun} of {money}" if money else entry.noun


def _left(entry: Entry) -> str:
    if entry.description.resendable:
        return ""
    if entry.state == State.CONFIRMED:
        return f" The {_of(entry, entry.money)} ({entry.confirmation_id}) still stands."
    doubt = (
        f" The {_of(entry, entry.money)} that is in doubt stays listed until someone settles it."
    )
    return doubt if entry.state in UNSETTLED else ""


def _next_send(entry: Entry) -> str:
    """It is a run's request that is sent, and that may not be what the entry sent before."""
    steps = entry.steps.exclude(run__state__in=["succeeded", "cancelled"]).select_related("run")
    steps = steps.exclude(state__in=["refused", "given_up"])  # these replay as they were saved
    asked = {entry.money_in(_request_of(step, entry)) for step in steps}
    if entry.undoes_id:
        amount = str(entry.money or "")
    elif asked and None not in asked:
        amount = " or ".join(sorted(map(str, asked)))
    else:
        amount = "whatever that run asks for" if entry.money or any(asked) else ""
    sent = entry.what_befalls("will be", amount) or f"the {_of(entry, amount)} will be sent"
    if not asked:
        unfinished = entry.steps.exclude(run__state__in=["succeeded", "cancelled"]).exists()
        why = "No unfinished run asks for it" if unfinished else "No run is left to resume"
        return f"{why}. If a new one is started, {sent}"
    if going := steps.filter(run__state__in=["queued", "running", "waiting"]).first():
        return f"{going.run} has not stopped, so it needs no Resume. When it next goes on, {sent}"
    return f"On the next resume{'' if len(asked) == 1 else ', by whichever run goes first,'} {sent}"


def _request_of(step: Any, entry: Entry) -> str:
    """Or "" if it is not known, as for a step that 0.1.0 wrote, or after a correction."""
    if may_ask_otherwise(step):
        return ""
    if step.request_json:
        return str(step.request_json)
    if step.run.reason == Reason.REQUEST_CHANGED:
        return entry.proposed_json
    last = entry.sends.order_by("pk").last()
    return entry.request_json if last and last.is_from(step.run_id) else ""
