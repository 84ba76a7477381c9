"""An OpenAI-compatible server on loopback that answers by a script, and counts its requests."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.provider import Gate


def calls(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": "call", "type": "function", "function": function}]}


def turn_of(request):
    return 1 + sum(message["role"] == "assistant" for message in request["messages"])


def prompt_of(request):
    return next(message["content"] for message in request["messages"] if message["role"] == "user")


class Model(ThreadingHTTPServer):
    """`script(request)` gives text, `calls(...)`, or (status, headers)."""

    request_queue_size = 64

    def __init__(self, script=lambda request: "Done.", seconds=0):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.seconds, self.requests, self.gates = script, seconds, [], {}
        self.env = {
            "CHECKPOINTS_MODEL": "scripted",
            "CHECKPOINTS_MODEL_URL": f"http://127.0.0.1:{self.server_port}/v1",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for gate in self.gates.values():
            gate.open()
        self.shutdown()
        self.server_close()

    def gate(self, number):
        """Holds the request of that number, from 1."""
        return self.gates.setdefault(number, Gate(after=False))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        if gate := self.server.gates.get(len(self.server.requests)):
            gate.hold()
        time.sleep(self.server.seconds)
        answer = self.server.script(request)
        if isinstance(answer, tuple):
            return self.reply(*answer, {"error": {"message": "not now"}})
        message = {
            "role": "assistant",
            **({"content": answer} if isinstance(answer, str) else answer),
        }
        body = {
            "id": "answer",
            "object": "chat.completion",
            "created": 1,
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        self.reply(200, {}, body)

    def reply(self, status, headers, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Type": "application/json"}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
