"""Plays the history of an effect and of its undos in order of time, and writes its movements.

Times can tie, and a clock can step back. So what an amendment recorded of its entry, and the entry
as it is now, outrank the order: the book is brought into line with each of them in turn.
"""

import heapq
import json
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from .book import Author, Book, Movement, named
from .rows import History
from .terms import Terms, terms_by_key

UNSETTLED = ("pending", "unknown")
HAPPENED = ("confirmed", "reversing", "reversed")
UPGRADE = "the upgrade from 0.1.0"

Event = tuple[datetime, Callable[[], None]]


class Confirmation(NamedTuple):
    key: str
    id: str
    author: Author
    contradicts: bool = False


class Position:
    """Where one entry stood at this point of its history."""

    def __init__(self, history: History) -> None:
        self.history, self.entry = history, history.entry
        self.key: str = self.entry.key
        # None while nothing is believed to have happened, and "" if that was never named.
        self.confirmation_id: str | None = None
        self.unsettled = False
        self.heard: set[tuple[str, str]] = set()
        self.left_in_doubt: list[str] = []
        self.undoes: Movement | None = None
        self.confirmations = [
            Confirmation(
                each.key, each.detail, Author(each.by, each.at, False), each.kind != "found"
            )
            for each in history.findings
            if each.kind in ("found", "contradiction")
        ] + [
            Confirmation(each.key, each.detail, Author(each.sender, each.ended_at, False))
            for each in history.sends
            if each.outcome == "confirmed"
        ]


class Replay:
    def __init__(self, history: History, ids: Iterator[int]) -> None:
        self.book, self.terms = Book(ids), terms_by_key(history)
        self.own, self.undos = Position(history), [Position(each) for each in history.undos]
        self.resendable = history.entry.action == "notification"
        # The earlier effects of which an admin said "It has been dealt with".
        self.dealt_with: set[Movement] = set()
        for _, happen in self._events():
            happen()
        for position in (*self.undos, self.own):
            entry = position.entry
            self.book.author = Author(UPGRADE, entry.changed_at, True)
            self._align(position, entry.state, entry.key, entry.confirmation_id)

    def current(self, position: Position) -> Movement | None:
        if position.confirmation_id is None:
            return None
        return named(position.confirmation_id, self._made_by(position))

    def earlier_standing(self) -> list[Movement]:
        current = self.current(self.own)
        return [each for each in self.book.effects if each != current and self.book.stands(each)]

    def undone_by(self, undo: Position) -> Movement:
        """Fixed when it is first asked for, which is as the undo begins."""
        if not undo.undoes:
            confirmation_id = json.loads(undo.entry.request_json)["confirmation_id"]
            undo.undoes = self._surely_written(self.own, confirmation_id)
        return undo.undoes

    def terms_under(self, key: str) -> Terms:
        return self.terms.get(key) or Terms(self.own.entry.provider, "")

    def _events(self) -> Iterator[Event]:
        """Of those with one time, a send comes first, then an answer, then an amendment."""
        everyone, by_time = (self.own, *self.undos), itemgetter(0)
        calls: list[Event] = [
            (send.started_at, partial(self._sent, each, send.key))
            for each in everyone
            for send in each.history.sends
        ]
        calls += [
            (confirmation.author.at, partial(self._heard, each, confirmation))
            for each in everyone
            for confirmation in each.confirmations
        ]
        amendments: list[list[Event]] = [
            [(row.at, partial(self._amended, each, row)) for row in each.history.amendments]
            for each in everyone
        ]
        return iter(heapq.merge(sorted(calls, key=by_time), *amendments, key=by_time))

    def _sent(self, position: Position, key: str) -> None:
        position.key, position.confirmation_id, position.unsettled = key, None, True

    def _heard(self, position: Position, answer: Confirmation) -> None:
        current = answer.key == position.key
        is_news = answer.contradicts or (answer.key, answer.id) not in position.heard
        position.heard.add((answer.key, answer.id))
        # An answer that was heard before doesn't outrank what an admin has said of it since.
        if is_news or (current and position.unsettled):
            self.book.author = answer.author
            self._happened(position, answer.key, answer.id)
            if current and not position.confirmation_id:
                position.confirmation_id, position.unsettled = answer.id, False

    def _amended(self, position: Position, amendment: Any) -> None:
        book, before, after = self.book, amendment.before, amendment.after
        # If the amendment found the entry in doubt, this answer in truth came after it.
        answered = self.current(position)
        book.author = Author(UPGRADE, amendment.at, True)
        self._align(position, before["state"], before["key"], before["confirmation_id"])
        book.author = Author(amendment.by, amendment.at, True)
        current = self.current(position)
        match amendment.kind:
            case "happened" | "entered":
                self._stated(position, before["state"], after["confirmation_id"])
            case "did-not-happen" if current and book.stands(current):
                book.take_back(current)
            case "reversed":
                # Said of an entry in doubt, it writes both signs.
                terms = self.terms_under(position.key)
                current = current or answered or book.effect(position.key, "", terms)
                position.confirmation_id = current.confirmation_id
                if not book.undos_of(current):
                    book.undo(current)
            case "again":
                self._leave_any_doubt(position)
            case "undo":
                if begun := next((each for each in self.undos if not each.undoes), None):
                    self.undone_by(begun)
            # One that set `kept` spoke of a cancelled run, and not of earlier effects.
            case "keep" if position is self.own and before["kept"] == after["kept"]:
                self.dealt_with.update(self.earlier_standing())
        self._align(position, after["state"], after["key"], after["confirmation_id"])

    def _stated(self, position: Position, state: str, confirmation_id: str) -> None:
        """0.1.0's "It happened" also corrected an ID, called off an undo, or denied one."""
        book, was = self.book, self.current(position)
        known = named(confirmation_id, self._made_by(position))
        key = self._key_of(position, confirmation_id, known)
        if was and state == "reversed":
            # With the ID of another effect, it says that that one stands, and denies no undo.
            if was == known or (not was.confirmation_id and key == was.key):
                for undo in book.undos_of(was):
                    book.take_back(undo)
        elif was and was != known and book.stands(was):
            # If the provider confirmed both IDs, then both happened, and the admin only chose one.
            if was.stated or not (known and book.counts(known)):
                book.take_back(was)
        if key != position.key:
            self._leave_any_doubt(position)
        self._happened(position, key, confirmation_id)

    def _key_of(self, position: Position, confirmation_id: str, known: Movement | None) -> str:
        """An admin gave no key. The provider's answer gives it, even one that came afterwards."""
        peers = [position] if position is self.own else self.undos
        keys = [it.key for each in peers for it in each.confirmations if it.id == confirmation_id]
        if position.key in keys:
            return position.key
        return known.key if known else next(iter(keys), position.key)

    def _happened(self, position: Position, key: str, confirmation_id: str) -> Movement:
        """Once for each key and ID, however often it is heard."""
        book = self.book
        position.left_in_doubt = [each for each in position.left_in_doubt if each != key]
        same_key = [each for each in self._made_by(position) if each.key == key]
        if known := named(confirmation_id, same_key):
            if not book.counts(known):
                book.reinstate(known)
                self.dealt_with.discard(known)
            return known
        if position is not self.own:
            return book.undo(self.undone_by(position), key, confirmation_id, position.entry.id)
        if nameless := named("", list(filter(book.counts, same_key))):
            return book.rename(nameless, confirmation_id)
        return book.effect(key, confirmation_id, self.terms_under(key))

    def _made_by(self, position: Position) -> list[Movement]:
        """For an undo, every undo of its effect: an admin could give two of them one ID."""
        if position is self.own:
            return self.book.effects
        return self.book.reversals(self.undone_by(position), "undone")

    def _leave_any_doubt(self, position: Position) -> None:
        made = filter(self.book.counts, self._made_by(position))
        accounted_for = position.left_in_doubt + [each.key for each in made]
        if position.unsettled and not self.resendable and position.key not in accounted_for:
            position.left_in_doubt.append(position.key)

    def _align(self, position: Position, state: str, key: str, confirmation_id: str) -> None:
        position.key, position.unsettled = key, state in UNSETTLED
        if position is not self.own:
            self.undone_by(position)
        if state not in HAPPENED:
            position.confirmation_id = None
            return
        # One that was reversed while in doubt may have been named since, by a late answer.
        position.confirmation_id = confirmation_id or position.confirmation_id or ""
        current = self._surely_written(position, position.confirmation_id)
        if position is self.own:
            self.book.reinstate(current)
            self.dealt_with.discard(current)
            if state == "reversed" and not self.book.undos_of(current):
                self._surely_undone(current)

    def _surely_written(self, position: Position, confirmation_id: str) -> Movement:
        if known := named(confirmation_id, self._made_by(position)):
            return known
        author, key = self.book.author, position.key
        if answer := next((it for it in position.confirmations if it.id == confirmation_id), None):
            self.book.author, key = answer.author, answer.key
            position.heard.add((key, confirmation_id))
        movement = self._happened(position, key, confirmation_id)
        self.book.author = author
        return movement

    def _surely_undone(self, effect: Movement) -> None:
        for undo in self.undos[::-1]:
            if undo.undoes == effect and undo.entry.state == "confirmed":
                self.book.reinstate(self._surely_written(undo, undo.entry.confirmation_id))
                return
        self.book.undo(effect)
