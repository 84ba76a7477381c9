"""The columns that a replay gives to entries and to sends."""

from collections.abc import Iterator
from typing import Any

from .replay import Position, Replay

Changes = Iterator[tuple[int, dict[str, Any]]]


def of_entries(replay: Replay) -> Changes:
    if changed := _of_the_effect(replay) | _doubt(replay.own):
        yield replay.own.entry.id, changed
    for undo in replay.undos:
        yield undo.entry.id, _of_an_undo(replay, undo) | _doubt(undo)


def of_sends(replay: Replay) -> Changes:
    """A send under the entry's present key gets its request when the entry takes a new one."""
    for position in (replay.own, *replay.undos):
        entry = position.entry
        for send in position.history.sends:
            if send.key != entry.key:
                asked = entry if entry.undoes_id else replay.terms_under(send.key)
                yield send.id, {"request_json": asked.request_json}


def _of_the_effect(replay: Replay) -> dict[str, Any]:
    entry, current = replay.own.entry, replay.current(replay.own)
    earlier = [] if replay.resendable else replay.earlier_standing()
    standing = dict.fromkeys(it.confirmation_id for it in earlier if it not in replay.dealt_with)
    columns = {"left_standing": "\n".join(filter(None, standing))}
    if current:
        columns["confirmation_id"] = current.confirmation_id
    changed = {name: value for name, value in columns.items() if value != getattr(entry, name)}
    # 0.1.0 missed an undo that was confirmed under an earlier key.
    if current and entry.state != "reversed" and (undos := replay.book.undos_of(current)):
        undone_as = undos[-1].confirmation_id
        changed |= _moved(entry, "reversed", undone_as and f"undone as {undone_as}")
    return changed


def _of_an_undo(replay: Replay, undo: Position) -> dict[str, Any]:
    entry, made = undo.entry, replay.current(undo)
    changed: dict[str, Any] = {"undoes_movement_id": replay.undone_by(undo).id}
    if made and not replay.book.counts(made):
        changed |= _moved(entry, "unsent", "an admin says that it did not happen")
        return changed | {"confirmation_id": "", "confirmed_at": None, "called_off": True}
    # 0.1.0 sent only the last undo, and only while the effect was being undone.
    wanted = undo is replay.undos[-1] and replay.own.entry.state == "reversing"
    return changed | {"called_off": not (made or wanted)}


def _moved(entry: Any, state: str, detail: str) -> dict[str, Any]:
    return {"state": state, "detail": detail, "kept": False, "version": entry.version + 1}


def _doubt(position: Position) -> dict[str, Any]:
    """The entry's own state speaks for the key that it is unsettled under."""
    own = position.key if position.unsettled else None
    keys = [each for each in position.left_in_doubt if each != own]
    return {"left_in_doubt": "\n".join(keys)} if keys else {}
