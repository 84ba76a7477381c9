"""Providers that drop answers, stall and fail. Their own record is the judge."""

import random
from collections import Counter

from tests.support.provider import DROP, LOSE, Gate, Provider

# With a key and a lookup, with a key, and with neither.
SETTINGS = {"CHECKPOINTS_PAYMENT_LOOKUP": "1", "CHECKPOINTS_NOTIFICATION_DEDUPES_SECONDS": "0"}
TIMEOUT_SECONDS = 1


class Stall(Gate):
    def hold(self):
        self.opened.wait(TIMEOUT_SECONDS + 0.5)


class Unreliable(Provider):
    request_queue_size = 256

    def __init__(self, seed):
        super().__init__()
        self.chance, self.calm = random.Random(seed), False
        self.by_key, self.staged = {}, Counter()

    def next_fault(self, name):
        if self.calm or self.chance.random() > 0.02:
            return None
        kinds = {"dropped answers": DROP, "lost requests": LOSE, "500s": 500, "429s": 429}
        kinds = list(kinds.items()) * 5 + [("stalls", Stall(after)) for after in (True, False)]
        kind, fault = self.chance.choice(kinds)
        self.staged[kind] += 1
        return fault

    def find(self, key):
        return self.by_key.get(key)

    def perform(self, key, body):
        with self.lock:
            if key not in self.by_key or body["action"] == "notification":
                self.by_key[key] = {"id": f"id-{len(self.effects) + 1}"}
                self.effects.append({**body, **self.by_key[key]})
            return self.by_key[key]

    def handle_error(self, *_):
        """Its callers are killed in mid-request."""
