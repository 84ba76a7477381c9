"""A payment provider in memory, which promises no more than its kind says."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from itertools import count

from ledger.actions import NotSent, Refused
from ledger.base import clock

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
    refund_of: str | None


class Gateway:
    def __init__(self, kind):
        self.has_keys, self.has_lookup = kind in ("key", "both"), kind in ("lookup", "both")
        self.record, self.requests, self.delayed, self.declined = [], [], [], set()
        self.charges_wanted = 1

    def receive(self, key, refund_of, reply):
        self.requests.append(key)
        match reply:
            case Reply.OK:
                return self.perform(key, refund_of)
            case Reply.NOT_SENT:
                raise NotSent("no connection")
            case Reply.REFUSE:
                raise Refused("no")
            case Reply.DROP:
                self.delayed.append((key, refund_of))
                self.catch_up()
            case Reply.DELAY:
                self.delayed.append((key, refund_of))
            case Reply.DECLINE if not self.find(key):
                self.declined.add(key)
        raise TimeoutError("no answer")

    def perform(self, key, refund_of=None):
        if key in self.declined:
            raise Refused("declined")
        if self.remembers(key, clock.now()):
            return self.find(key).id
        self.record.append(Done(f"id-{next(_numbers)}", key, clock.now(), refund_of))
        return self.record[-1].id

    def catch_up(self):
        while self.delayed:
            key, refund_of = self.delayed.pop(0)
            if key not in self.declined:
                self.perform(key, refund_of)

    def look_up(self, key):
        if key in self.declined:
            raise Refused("declined")
        return done.id if (done := self.find(key)) else None

    def find(self, key):
        return next((done for done in self.record if done.key == key), None)

    def remembers(self, key, at):
        return self.has_keys and (done := self.find(key)) and at < done.at + KEY_LIFE

    def charges(self):
        return [done.id for done in self.record if not done.refund_of]

    def refunds(self):
        return Counter(done.refund_of for done in self.record if done.refund_of)

    def standing(self):
        return [charge for charge in self.charges() if charge not in self.refunds()]

    def check(self):
        if len(self.standing()) > 1 or len(self.charges()) > self.charges_wanted:
            raise HappenedTwice(f"The customer was charged twice: {self.record}")
        if any(times > 1 for times in self.refunds().values()):
            raise HappenedTwice(f"A charge was refunded twice: {self.record}")
