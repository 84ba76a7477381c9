"""The providers of chaos, at an address that the hosts can reach. Only the network fails them."""

import time

from tests.chaos.providers import Slow, Unreliable
from tests.support.provider import Handler


class Prompt(Slow):
    serve = Handler.serve


class Providers(Unreliable):
    def __init__(self, address, *, prompt):
        self.address, self.callers, self.times = address, set(), []
        super().__init__(seed=1)
        self.url = f"http://{address}:{self.server_port}"
        self.RequestHandlerClass = Prompt if prompt else Slow

    def server_bind(self):
        self.socket.bind((self.address, 0))
        self.server_port = self.socket.getsockname()[1]

    def process_request(self, request, client_address):
        self.callers.add(client_address[0])
        super().process_request(request, client_address)

    def perform(self, key, body):
        self.times.append(time.monotonic())
        return super().perform(key, body)
