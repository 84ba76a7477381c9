"""Stand-ins for a payment gateway, a warehouse, an address service and a web site."""

import json
import socket
import sqlite3
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from checkpoints_site.sandbox import samples
from checkpoints_site.sandbox.record import Record

ACTIONS = ("payment", "reservation", "payment/undo", "reservation/undo")
# Slow enough that a person can watch a run, and kill it in the middle.
PAGE_SECONDS = 2.5
ANSWER_SECONDS = 0.6


def serve(record_path: Path, listener: socket.socket) -> None:
    server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    Handler.record = Record(record_path)
    server.serve_forever()


def _has_the_expired_card(request_json: str) -> bool:
    request = json.loads(request_json)
    return isinstance(request, dict) and request.get("payment_method") == samples.EXPIRED_CARD


class Handler(BaseHTTPRequestHandler):
    record: Record

    def handle(self) -> None:
        with suppress(ConnectionError):  # its caller was killed, as the demo invites
            super().handle()

    def do_GET(self) -> None:
        _, service, name = (self.path + "/").split("/")[:3]
        if service in ACTIONS and (effect := self.record.find(name)):
            self._answer_for(effect)
        elif service == "charges":
            self._json(200, [self.record.counts("payment"), self.record.counts("payment/undo")])
        elif service == "messages":
            self._json(200, self.record.messages())
        elif service == "domains":
            self._check_domain(name)
        elif service == "pages" and name in samples.TOPICS:
            time.sleep(PAGE_SECONDS)
            self._reply(200, "text/html; charset=utf-8", samples.page(name))
        else:
            self._json(404, {"error": "not found"})

    def do_POST(self) -> None:
        action, key = self.path.strip("/"), self.headers.get("Idempotency-Key")
        try:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            subject, request = body["subject"], json.dumps(body["request"], sort_keys=True)
        except (KeyError, TypeError, ValueError):
            key = None
        if action not in ACTIONS or not key:
            self._json(400, {"error": "send an action's JSON with an Idempotency-Key"})
            return
        first = self.record.occasion(f"{action} {subject}") == 1
        stocktaking = first and (action, subject) == ("reservation", samples.REFUSED_ORDER)
        refusal = "the warehouse was counting its stock; try again now" if stocktaking else None
        if action == "reservation" and samples.SOLD_OUT in request:
            refusal = f"{samples.SOLD_OUT} is sold out"
        if action == "payment" and _has_the_expired_card(request):
            refusal = "the card has expired; give another payment method, such as pm_visa"
        effect = self.record.perform(key, action, subject, request, refusal)
        time.sleep(ANSWER_SECONDS)
        if effect["request"] != request:
            self._json(422, {"error": "that key was used for another request"})
        elif not (first and (action, subject) == ("payment", samples.UNANSWERED_ORDER)):
            self._answer_for(effect)

    def _check_domain(self, domain: str) -> None:
        if domain == samples.OUTAGE_DOMAIN and self.record.occasion(domain) <= samples.OUTAGE_CALLS:
            self._json(503, {"error": "down for maintenance"})
        else:
            self._json(200, {"accepts_mail": not domain.startswith("closed")})

    def _answer_for(self, effect: sqlite3.Row) -> None:
        if effect["refusal"]:
            final = _has_the_expired_card(effect["request"])
            self._json(402, {"refused": effect["refusal"], "final": final})
        else:
            self._json(200, {"id": effect["id"]})

    def _json(self, status: int, body: Any) -> None:
        self._reply(status, "application/json", json.dumps(body))

    def _reply(self, status: int, kind: str, text: str) -> None:
        content = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        pass
