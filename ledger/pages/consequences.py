"""What an amendment will lead to, in the words that the admin reads before saving it."""

from ledger.models import Amendment, Entry, State

Kind = Amendment.Kind


def label(entry: Entry, kind: str) -> str:
    if kind == Kind.HAPPENED and entry.state == State.CONFIRMED:
        return "Correct its confirmation ID"
    if kind == Kind.HAPPENED and entry.state == State.REVERSING:
        return "Call off the undo"
    if kind == Kind.HAPPENED and entry.state == State.REVERSED:
        return "It was not undone after all"
    if kind == Kind.UNDO:
        return entry.description.wording.undo_button or "Undo it"
    return str(Kind(kind).label)


def consequence(entry: Entry, kind: str) -> str:
    match kind:
        case Kind.HAPPENED if entry.undoes:
            return f"The {entry.undoes.noun} will show as undone, and nothing more will be sent."
        case Kind.HAPPENED if entry.state == State.REVERSING:
            return f"The undo will not be sent, and the {entry.noun} stands."
        case Kind.HAPPENED if entry.state == State.REVERSED:
            return (
                f"Only if the provider shows that the undo failed. The {entry.noun} will stand "
                "again, and can be undone a second time."
            )
        case Kind.HAPPENED if entry.proposed_json:
            return (
                f"The {entry.noun} counts as done, as it was sent. The run that asks for something "
                "else stays blocked until you accept its request, or choose to do it again."
            )
        case Kind.HAPPENED:
            return f"The next resume takes the {entry.noun} as done, and sends nothing for it."
        case Kind.DID_NOT_HAPPEN:
            return (
                f"{_next_time(entry)} {_sent(entry)}. If it did happen after all, that may be the "
                "second time."
            )
        case Kind.AGAIN:
            return (
                f"{_next_time(entry)} {_sent(entry)} again, under a new key, whatever came before."
            )
        case Kind.REVERSED:
            return (
                f"The {entry.noun} will show as undone. A run that needs it stays blocked until it "
                "is cancelled, or you choose to do it again."
            )
        case Kind.ACCEPT:
            return (
                f"The next resume takes this {entry.noun} as meeting the new request too. Nothing "
                "is sent, and any difference is yours to settle."
            )
        case Kind.KEEP:
            return "The entry stays as it is, and is no longer listed as needing a person."
        case Kind.RELEASE:
            return (
                f"The next resume goes on without this {entry.noun}, which stays as it is, unless "
                "the agent still asks for it. If the agent now asks for the same thing under "
                "another name, that will be sent too."
            )
    earlier = entry.undos.filter(state=State.CONFIRMED).order_by("pk").last()
    again = earlier and earlier.request["confirmation_id"] == entry.confirmation_id
    warning = (
        f"It has ALREADY been undone once, as {earlier.confirmation_id}. "
        if earlier and again
        else ""
    )
    asked = _undo_request(entry)
    return f"{warning}The provider will be asked, once, to {asked}. This can't be taken back."


def _undo_request(entry: Entry) -> str:
    declared, money = entry.description.wording.undo_request, entry.money
    if declared and (money or "{amount}" not in declared):
        return declared.replace("{amount}", str(money))
    return f"undo the {entry.noun}" + (f" of {money}" if money else "")


def _next_time(entry: Entry) -> str:
    if entry.steps.exclude(run__state__in=["succeeded", "cancelled"]).exists():
        return "On the next resume"
    return "No run is left to resume. If a new one is started,"


def _sent(entry: Entry) -> str:
    # It is the run's request that is sent, and a blocked run may be asking for another amount.
    request = entry.proposed or entry.terms
    money = entry.description.money(request)
    plain = f"the {entry.noun}{f' of {money}' if money else ''} will be sent"
    return entry.what_befalls("will be", request) or plain
