import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Webhook(HTTPServer):
    SECRET = "s3cretTOKEN0fTheHook"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"json://127.0.0.1:{self.server_port}/{self.SECRET}"
        self.messages, self.bodies, self.refusals = [], [], 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        refused = self.server.refusals > 0
        self.server.refusals -= refused
        self.server.bodies += [] if refused else [body]
        self.server.messages += [] if refused else [body.get("message")]
        self.send_response(500 if refused else 200)
        self.end_headers()

    def log_message(self, *_):
        pass
