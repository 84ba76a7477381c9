"""A loopback server for the tests of fetching, which answers with exactly the bytes given."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from runs.providers.web import fetch


def answer(body=b"", status=200, **headers):
    headers = {"Content_Type": "text/plain", "Content_Length": len(body), **headers}
    lines = [
        f"{name.replace('_', '-')}: {value}\r\n"
        for name, value in headers.items()
        if value is not None
    ]
    return f"HTTP/1.1 {status} Whatever\r\n{''.join(lines)}\r\n".encode() + body


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        with suppress(OSError):
            self.wfile.write(self.server.answers[self.path])
            for _ in range(250 if self.server.drips else 0):
                if self.server.stopping.wait(0.02):
                    break
                self.wfile.write(b"x")


class Site(ThreadingHTTPServer):
    def __init__(self, answers, drips):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers = answers
        self.drips = drips
        self.requests = []
        self.stopping = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def fetch(self, path="/", **options):
        return fetch(self.url + path, allow=[f"127.0.0.1:{self.server_port}"], **options)


@contextmanager
def serving(answers, *, drips=False, tls=None):
    with Site(answers, drips) as site:
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.002,), daemon=True).start()
        try:
            yield site
        finally:
            site.stopping.set()
            site.shutdown()


def fetch_answer(raw, path="/"):
    with serving({path: raw}) as site:
        return site.fetch(path)
