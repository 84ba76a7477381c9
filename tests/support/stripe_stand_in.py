"""Stripe's intents, refunds and idempotency rules on loopback, with faults on demand."""

import json
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.provider import DROP, LOSE, Gate

SECRET_KEY = "sk_test_standInSecret0123456789"
CRASH_BEFORE = "fail before doing it, and save the 500 for its key"
CRASH_AFTER = "do it, then fail, and save the 500 for its key"
STATUS_AFTER_CONFIRM = {
    "pm_good": "succeeded",
    "pm_declined": "requires_payment_method",
    "pm_action": "requires_action",
    "pm_capture": "requires_capture",
    "pm_slow": "processing",
}


def error(status, message="", code=None, kind="invalid_request_error"):
    return status, {"error": {"type": kind, "code": code, "message": message}}


@dataclass
class Answer:
    """Given without doing anything, and not saved."""

    status: int
    should_retry: str = ""
    code: str | None = None
    retry_after: str = ""


class Account:
    """What Stripe holds. `charges` and `refunds` are the record that tests judge by."""

    def __init__(self):
        self.intents, self.charges, self.refunds = {}, [], []
        self.methods, self.refund_status = dict(STATUS_AFTER_CONFIRM), "succeeded"
        self.search_lags = True
        self.decline = {"decline_code": "generic_decline"}
        self.failed_charges = {}

    def create(self, params, _):
        if params["payment_method"] not in self.methods:
            return error(400, "No such PaymentMethod", "resource_missing")
        name = f"pi_{len(self.intents) + 1}"
        intent = {**params, "id": name, "object": "payment_intent", "amount": int(params["amount"])}
        self.intents[name] = {**intent, "status": "requires_confirmation"}
        return 200, self.intents[name]

    def retrieve(self, _, intent):
        return 200, intent

    def confirm(self, _, intent):
        if not intent["status"].startswith("requires_"):
            return error(400, f"It is {intent['status']}", "payment_intent_unexpected_state")
        if intent.get("automatic_payment_methods", {}).get("allow_redirects") != "never":
            return error(400, "You must provide a return_url")
        self.move(intent["id"], self.methods[intent["payment_method"]])
        if intent["status"] == "requires_payment_method":
            return 402, {"error": intent["last_payment_error"]}
        return 200, intent

    def move(self, intent_id, status):
        intent = self.intents[intent_id]
        intent["status"] = status
        if status == "succeeded":
            self.charges.append((intent_id, intent["amount"], intent["currency"]))
        if status == "requires_payment_method":
            said = error(402, "Your card was declined.", "card_declined", "card_error")[1]["error"]
            intent.update(last_payment_error=said | self.decline, latest_charge=f"ch_{intent_id}")
            self.failed_charges[intent_id] = intent["last_payment_error"]

    def charge(self, _, intent):
        said = self.failed_charges[intent["id"]]
        outcome = {"reason": said.get("decline_code"), "advice_code": said.get("advice_code")}
        failure = {"failure_code": said["code"], "failure_message": said["message"]}
        return 200, {"object": "charge", "outcome": outcome, **failure}

    def cancel(self, _, intent):
        if not intent["status"].startswith("requires_"):
            return error(400, f"It is {intent['status']}", "payment_intent_unexpected_state")
        intent.update(status="canceled", last_payment_error=None)
        return 200, intent

    def search(self, params, _):
        found = [
            intent
            for intent in ([] if self.search_lags else self.intents.values())
            if params["query"] in [f"metadata['{k}']:'{v}'" for k, v in intent["metadata"].items()]
        ]
        return 200, {"object": "search_result", "data": found}

    def refund(self, params, _=None):
        intent = self.intents[params["payment_intent"]]
        left = intent["amount"] - self.refunded(intent["id"], ("succeeded", "pending"))
        if not left:
            return error(400, "It has already been refunded", "charge_already_refunded")
        refund = {"amount": left, **params, "object": "refund", "status": self.refund_status}
        self.refunds.append({**refund, "id": f"re_{len(self.refunds) + 1}"})
        return 200, self.refunds[-1]

    def refunded(self, intent_id="pi_1", statuses=("succeeded",)):
        refunds = [each for each in self.refunds if each["payment_intent"] == intent_id]
        return sum(each["amount"] for each in refunds if each["status"] in statuses)

    def list_refunds(self, params, _):
        """One a page, so that any second refund needs paging."""
        found = [r for r in self.refunds[::-1] if r["payment_intent"] == params["payment_intent"]]
        if after := params.get("starting_after"):
            found = found[[each["id"] for each in found].index(after) + 1 :]
        return 200, {"object": "list", "data": found[:1], "has_more": len(found) > 1}


class StripeStandIn(Account, ThreadingHTTPServer):
    def __init__(self):
        Account.__init__(self)
        ThreadingHTTPServer.__init__(self, ("127.0.0.1", 0), Handler)
        self.url = f"stripe+http://127.0.0.1:{self.server_port}"
        self.saved = {}  # by idempotency key; clear it to let a day pass
        self.requests, self.faults, self.gates = [], defaultdict(list), []
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for gate in self.gates:
            gate.open()
        self.shutdown()
        self.server_close()

    def fail(self, name, *faults):
        """The next calls of Account's `name` meet these. A function is called first."""
        self.faults[name] += [Answer(each) if type(each) is int else each for each in faults]

    def gate(self, name, *, after=False):
        self.gates.append(gate := Gate(after))
        self.fail(name, gate)
        return gate

    def asked(self):
        return Counter(name for name, _ in self.requests)

    def execute(self, name, intent_id, params, key, fault):
        """The status, the body, and whether they are a replay."""
        request = (name, intent_id, params)
        if key in self.saved:
            first, answer = self.saved[key]
            if first != request:
                return *error(400, "The key had other parameters", kind="idempotency_error"), False
            return *answer, True
        if intent_id and intent_id not in self.intents:
            return *error(404, "No such payment_intent", "resource_missing"), False
        if fault != CRASH_BEFORE:
            answer = deepcopy(getattr(self, name)(params, self.intents.get(intent_id)))
        if fault in (CRASH_BEFORE, CRASH_AFTER):
            answer = error(500, "Something went wrong", kind="api_error")
        if key:
            self.saved[key] = (request, answer)
        return *answer, False


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        last = url.path.rpartition("/")[2]
        if last.startswith("ch_"):
            return self.serve("charge", last.removeprefix("ch_"), url.query)
        name = {"refunds": "list_refunds", "search": "search"}.get(last)
        self.serve(name or "retrieve", None if name else last, url.query)

    def do_POST(self):
        *_, before, last = self.path.split("/")
        name = {"payment_intents": "create", "refunds": "refund"}.get(last)
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.serve(name or last, None if name else before, form)

    def serve(self, name, intent_id, form):
        stripe, given = self.server, self.headers["Authorization"].removeprefix("Bearer ")
        with stripe.lock:
            stripe.requests.append((name, self.headers))
            fault = stripe.faults[name].pop(0) if stripe.faults[name] else None
        if given != SECRET_KEY:
            return self.reply(*error(401, f"Invalid API Key provided: {given}"))
        if isinstance(fault, Answer):
            said = error(fault.status, "No", fault.code)
            return self.reply(*said, False, fault.should_retry, fault.retry_after)
        if fault == LOSE:
            return
        if callable(fault):
            fault()
        if isinstance(fault, Gate) and not fault.after:
            fault.hold()
        with stripe.lock:
            key = self.headers["Idempotency-Key"]
            answer = stripe.execute(name, intent_id, _nested(form), key, fault)
        if isinstance(fault, Gate) and fault.after:
            fault.hold()
        if fault != DROP:
            self.reply(*answer)

    def reply(self, status, body, replayed=False, should_retry="", retry_after=""):
        content = json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            if replayed:
                self.send_header("idempotent-replayed", "true")
            if should_retry:
                self.send_header("stripe-should-retry", should_retry)
            if retry_after:
                self.send_header("retry-after", retry_after)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def _nested(form):
    params = {}
    for name, value in parse_qsl(form):
        outer, _, inner = name.rstrip("]").partition("[")
        params[outer] = {**params.get(outer, {}), inner: value} if inner else value
    return params
