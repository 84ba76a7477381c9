"""A payment provider in memory, which promises no more than its kind says."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from itertools import count

from ledger.actions import NotSent, Refused
from ledger.base import clock
from ledger.base.money import Money

KINDS = ["key", "lookup", "both", "neither"]
KEY_LIFE = timedelta(hours=24)


class Reply(Enum):
    OK = "does it, and says so"
    DROP = "does it, and the answer is lost"
    LOSE = "never gets the request"
    DELAY = "gets the request after its sender has given up"
    NOT_SENT = "can't be reached"
    REFUSE = "says no at the door, without looking at the key"
    DECLINE = "declines that key for good, and the answer is lost"


_numbers = count(1)


class HappenedTwice(AssertionError):
    pass


@dataclass
class Done:
    id: str
    key: str
    at: datetime
    money: Money
    refund_of: str | None


class Gateway:
    def __init__(self, kind):
        self.has_keys, self.has_lookup = kind in ("key", "both"), kind in ("lookup", "both")
        self.record, self.requests, self.delayed, self.declined = [], [], [], set()
        # The keys that an admin moved on from, knowing that they may have been acted on.
        self.excused = set()

    def receive(self, key, money, refund_of, reply):
        self.requests.append(key)
        match reply:
            case Reply.OK:
                return self.perform(key, money, refund_of)
            case Reply.NOT_SENT:
                raise NotSent("no connection")
            case Reply.REFUSE:
                raise Refused("no")
            case Reply.DROP:
                self.delayed.append((key, money, refund_of))
                self.catch_up()
            case Reply.DELAY:
                self.delayed.append((key, money, refund_of))
            case Reply.DECLINE if not self.find(key):
                self.declined.add(key)
        raise TimeoutError("no answer")

    def perform(self, key, money, refund_of=None):
        if key in self.declined:
            raise Refused("declined")
        if self.remembers(key, clock.now()):
            return self.find(key).id
        if refund_of and refund_of not in self.charges():
            raise Refused("no such charge")
        self.record.append(Done(f"id-{next(_numbers)}", key, clock.now(), money, refund_of))
        return self.record[-1].id

    def catch_up(self):
        while self.delayed:
            with suppress(Refused):
                self.perform(*self.delayed.pop(0))

    def refund_by_hand(self, charge):
        self.perform(f"by hand {next(_numbers)}", charge.money, charge.id)

    def bounce(self, *bounced):
        """The bank turns these down after all, so no money has moved."""
        self.record = [done for done in self.record if done not in bounced]

    def look_up(self, key):
        if key in self.declined:
            raise Refused("declined")
        return done.id if (done := self.find(key)) else None

    def find(self, key):
        return next((done for done in self.record if done.key == key), None)

    def named(self, confirmation_id):
        return next((done for done in self.record if done.id == confirmation_id), None)

    def remembers(self, key, at):
        return self.has_keys and (done := self.find(key)) and at < done.at + KEY_LIFE

    def charges(self):
        return [done.id for done in self.record if not done.refund_of]

    def refunds_of(self, charge_id):
        return [done for done in self.record if done.refund_of == charge_id]

    def standing(self):
        return [charge for charge in self.charges() if not self.refunds_of(charge)]

    def check(self):
        """But for what an admin has excused, there is one charge, and one refund of each."""
        keys = Counter(done.key for done in self.record)
        unasked = Counter(done.refund_of for done in self.record if done.key not in self.excused)
        if any(times > 1 for times in [*keys.values(), *unasked.values()]):
            raise HappenedTwice(f"The customer was charged or refunded twice: {self.record}")
