"""A provider that costs little, since it shares the cores. Run as a program: DELAY EFFECTS

It prints its port, then a line once it has answered that many effects, then its record once its
input closes.
"""

import asyncio
import json
import re
import resource
import sys
import time

LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"


class Connection(asyncio.Protocol):
    def __init__(self, delay, effects, record):
        self.delay, self.effects, self.record, self.received = delay, effects, record, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        head, whole, body = self.received.partition(b"\r\n\r\n")
        if not whole or len(body) < int(LENGTH.search(head)[1]):
            return
        self.received = b""
        request = json.loads(body), time.monotonic()
        if self.delay:
            asyncio.get_running_loop().call_later(self.delay, self.answer, *request)
        else:
            self.answer(*request)

    def answer(self, body, arrived):
        content = b'{"id": "id-%d"}' % len(self.record)
        self.transport.write(ANSWER % (len(content), content))
        self.record.append((body["action"], body["subject"], arrived, time.monotonic()))
        if len(self.record) == self.effects:
            print("done", flush=True)


def allow_many_sockets():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))


async def serve(delay, effects):
    loop, record = asyncio.get_running_loop(), []
    server = await loop.create_server(
        lambda: Connection(delay, effects, record), "127.0.0.1", 0, backlog=4096
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    print(json.dumps(record), flush=True)


if __name__ == "__main__":
    allow_many_sockets()
    asyncio.run(serve(float(sys.argv[1]), int(sys.argv[2])))
