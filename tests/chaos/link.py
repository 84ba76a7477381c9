"""A host's own route to PostgreSQL, on loopback, which can go silent as a cut cable does."""

import socket
import threading
from contextlib import suppress


class Link:
    def __init__(self, port):
        self.target, self.up = ("127.0.0.1", port), threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.up.set()
        _spawn(self._accept)

    def _accept(self):
        while True:
            _spawn(self._connect, self.listener.accept()[0])

    def _connect(self, host):
        self.up.wait()
        with host, suppress(OSError), socket.create_connection(self.target) as server:
            for end in (host, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = _spawn(self._carry, server, host)
            self._carry(host, server)
            back.join()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self.up.wait()
                sink.sendall(data)
        self.up.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
