"""A provider and a web site on loopback, whose own record is what the tests judge by."""

import json
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = "do it, then drop the connection"
LOSE = "drop the connection without doing it"


class Gate:
    """Holds one request, before or after its effect, until the test opens it."""

    def __init__(self, after):
        self.after, self.reached, self.opened = after, threading.Event(), threading.Event()

    def wait(self):
        assert self.reached.wait(30), "No request reached the gate"

    def open(self):
        self.opened.set()

    def hold(self):
        self.reached.set()
        self.opened.wait(60)


class Provider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.dedupes = True
        self.requests = []  # (name, headers) of every request; a lookup's name is "<action>?"
        self.effects = []  # what was really done
        self.faults = defaultdict(list)
        self.gates = []
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for gate in self.gates:
            gate.open()
        self.shutdown()
        self.server_close()

    def fail(self, name, *faults):
        """The next requests for `name` meet these: DROP, LOSE, a status, or `reply`'s arguments."""
        self.faults[name] += faults

    def next_fault(self, name):
        return self.faults[name].pop(0) if self.faults[name] else None

    def gate(self, name, *, after=False):
        self.gates.append(gate := Gate(after))
        self.fail(name, gate)
        return gate

    def page(self, name):
        return f"{self.url}/pages/{name}"

    def done(self):
        return [effect["action"] for effect in self.effects]

    def asked(self):
        return Counter(name for name, _ in self.requests)

    def keys(self, action):
        return [headers["Idempotency-Key"] for name, headers in self.requests if name == action]

    def ids(self):
        return {effect["action"]: effect["id"] for effect in self.effects}

    def undone(self):
        """The ID that each undo reversed. An undo's name is "<action>/undo"."""
        return [effect["undoes"] for effect in self.effects if "undoes" in effect]

    def find(self, key):
        return next(({"id": each["id"]} for each in self.effects if each["key"] == key), None)

    def perform(self, key, body):
        with self.lock:
            if not (self.dedupes and self.find(key)):
                self.effects.append({**body, "key": key, "id": f"id-{len(self.effects) + 1}"})
                return {"id": self.effects[-1]["id"]}
            return self.find(key)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, service, name = self.path.split("/")
        if service == "pages":
            self.serve(name, lambda: f"Page {name} says that a checkpoint outlives a crash.")
        else:
            self.serve(f"{service}?", lambda: self.server.find(name))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name, key = self.path.strip("/"), self.headers["Idempotency-Key"]
        if name.endswith("/undo"):
            body["action"], body["undoes"] = f"{body['action']}/undo", body.pop("id")
        self.serve(name, lambda: self.server.perform(key, body))

    def serve(self, name, act):
        with self.server.lock:
            self.server.requests.append((name, self.headers))
            fault = self.server.next_fault(name)
        if isinstance(fault, int | tuple):
            return self.reply(*(fault if isinstance(fault, tuple) else (fault, {})))
        if isinstance(fault, Gate) and not fault.after:
            fault.hold()
        answer = None if fault == LOSE else act()
        if isinstance(fault, Gate) and fault.after:
            fault.hold()
        if fault not in (DROP, LOSE):
            self.reply(200 if answer else 404, answer or {})

    def reply(self, status, body, headers=None):
        text = isinstance(body, str)
        content = (body if text else json.dumps(body)).encode()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "text/plain" if text else "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Location", "/elsewhere")
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
