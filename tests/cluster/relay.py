"""Delays TCP, since not every kernel has netem. Run as a program: ADDRESS PORT TO_PORT

Each line of its input is the milliseconds to add to a round trip from then on, half each way.
"""

import asyncio
import selectors
import sys
from contextlib import suppress


class Relay:
    def __init__(self, address, port, to_port):
        self.address, self.port, self.to_port, self.seconds = address, port, to_port, 0

    async def serve(self):
        async with await asyncio.start_server(self.join, self.address, self.port):
            while line := await asyncio.to_thread(sys.stdin.readline):
                self.seconds = float(line) / 2000

    async def join(self, from_host, to_host):
        from_pooler, to_pooler = await asyncio.open_connection(self.address, self.to_port)
        await asyncio.gather(self.carry(from_host, to_pooler), self.carry(from_pooler, to_host))

    async def carry(self, source, sink):
        loop, due = asyncio.get_running_loop(), 0
        with suppress(OSError):
            while data := await source.read(1 << 20):
                due = max(loop.time() + self.seconds, due + 1e-6)  # so nothing overtakes
                loop.call_at(due, sink.write, data)
        loop.call_at(due + 1e-6, sink.close)


if __name__ == "__main__":
    # The usual selector, epoll, rounds each wait up to a whole millisecond.
    asyncio.SelectorEventLoop(selectors.SelectSelector()).run_until_complete(
        Relay(*sys.argv[1:]).serve()
    )
