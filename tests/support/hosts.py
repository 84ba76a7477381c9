"""Several web sites, each on a loopback address of its own."""

import time
from contextlib import ExitStack

from tests.support.provider import Handler, Provider


class Site(Provider):
    def __init__(self, address, delay):
        self.address, self.delay = address, delay
        super().__init__()
        self.url, self.RequestHandlerClass = f"http://{address}:{self.server_port}", SlowHandler

    def server_bind(self):
        self.socket.bind((self.address, 0))
        self.server_port = self.socket.getsockname()[1]


class SlowHandler(Handler):
    def reply(self, status, body):
        time.sleep(self.server.delay)
        super().reply(status, body)


class Hosts(list):
    network = "127.0.0.0/24"

    def __init__(self, count, delay=0):
        super().__init__(Site(f"127.0.0.{number}", delay) for number in range(1, count + 1))
        self.stack = ExitStack()

    def __enter__(self):
        for site in self:
            self.stack.enter_context(site)
        return self

    def __exit__(self, *_):
        self.stack.close()
