"""Slow providers that drop answers, stall and fail. Their own record is the judge."""

import random
import socket
import time
from collections import Counter, defaultdict

from tests.support.provider import DROP, LOSE, Gate, Handler, Provider

REFUND = "payment/undo"
TIMEOUT_SECONDS, USUAL_SECONDS = 2, 0.3
FIRST_CHECKOUT, SOLD_OUT = 1_000_000, {"refused": "sold out"}
# A twin is a second run for the same order.
ORDERS_A_TWIN, NO_ANSWER = 20, object()


def is_sold_out(subject):
    return subject.isdigit() and int(subject) >= FIRST_CHECKOUT and int(subject) % 4 == 0


class Stall(Gate):
    def hold(self):
        self.opened.wait(TIMEOUT_SECONDS + 0.5)


class Slow(Handler):
    """It keeps its connections open, so that workers reuse them."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def serve(self, name, act):
        def slowly():
            time.sleep(self.server.chance.uniform(0, USUAL_SECONDS / 2))
            answer = act()
            time.sleep(self.server.chance.uniform(0, USUAL_SECONDS / 2))
            return answer

        self.server.arrivals[name].append(time.monotonic())
        self.close_connection = True  # unless it answers
        super().serve(name, slowly)

    def reply(self, status, body):
        if body is NO_ANSWER:
            return
        self.close_connection = False
        super().reply(402 if body == SOLD_OUT else status, body)


class Unreliable(Provider):
    request_queue_size = socket.SOMAXCONN

    def __init__(self, seed):
        super().__init__()
        self.RequestHandlerClass = Slow
        self.chance, self.calm = random.Random(seed), True
        self.by_key, self.staged, self.spoiled_keys = {}, Counter(), set()
        self.arrivals, self.spoiled = defaultdict(list), Counter()
        self.twins_held_up = set()

    def settings(self):
        """Payment has a key and a lookup, reservation a key, and notification neither."""
        env = {
            "CHECKPOINTS_PAYMENT_LOOKUP": "1",
            "CHECKPOINTS_PAYMENT_UNDO": "1",
            "CHECKPOINTS_NOTIFICATION_DEDUPES_SECONDS": "0",
        }
        for stage in ("payment", "reservation", "notification"):
            env[f"CHECKPOINTS_{stage.upper()}_URL"] = f"{self.url}/{stage}"
            env[f"CHECKPOINTS_{stage.upper()}_TIMEOUT_SECONDS"] = str(TIMEOUT_SECONDS)
        return env

    def next_fault(self, name):
        key = self.requests[-1][1]["Idempotency-Key"]
        self.requests[-1] = name, None  # a long storm's headers would fill the memory
        if self.calm or self.chance.random() > 0.02:
            return None
        kinds = {"dropped answers": DROP, "lost requests": LOSE, "500s": 500, "429s": 429}
        kinds = list(kinds.items()) * 5 + [("stalls", Stall(after)) for after in (True, False)]
        kind, fault = self.chance.choice(kinds)
        self.staged[kind] += 1
        self.spoiled[name] += 1
        if fault != 429:  # which leaves no doubt
            self.spoiled_keys.add(key)
        return fault

    def find(self, key):
        return self.by_key.get(key)

    def perform(self, key, body):
        if body["action"] == "reservation" and is_sold_out(body["subject"]):
            return SOLD_OUT
        with self.lock:
            if body["action"] == "notification" and self._holds_up_twins(key, body["subject"]):
                return NO_ANSWER
            if key not in self.by_key or body["action"] == "notification":
                self.by_key[key] = {"id": f"id-{len(self.effects) + 1}"}
                self.effects.append({**body, **self.by_key[key]})
            return self.by_key[key]

    def _holds_up_twins(self, key, subject):
        """Both block on the lost request, so that one amendment sets them racing to send it."""
        if self.calm or int(subject) % ORDERS_A_TWIN or subject in self.twins_held_up:
            return False
        self.twins_held_up.add(subject)
        self.spoiled_keys.add(key)
        self.staged["lost notifications of twins"] += 1
        return True

    def confirmations(self):
        return {(each["action"], each["subject"]): each["id"] for each in self.effects}

    def handle_error(self, *_):
        """Its callers are killed in mid-request."""


def name_of(entry):
    """As the provider's record has it."""
    return REFUND if entry.undoes_id else entry.action, entry.subject
