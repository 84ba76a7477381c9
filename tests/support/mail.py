"""A mail server on loopback, with faults on demand. Tests judge by the messages that it took."""

import asyncio
import base64
import socket
import threading
from email import message_from_string, policy

from aiosmtpd.smtp import SMTP, AuthResult

HANG_UP = "drop the connection"
SILENCE = "never answer"


class MailServer:
    """`faults` maps a command, "greeting" or "dot" to the reply, HANG_UP or SILENCE that it meets.

    Each happens once. At the dot, only a 4xx or a 5xx keeps the message from being taken.
    """

    def __init__(self, *, smtps=None, password=None, **options):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.messages, self.recipients, self.faults, self.sign_ins = [], [], {}, []
        self.smtps, self.password, self.options = smtps, password, options
        self.encrypted = None

    def __enter__(self):
        self.loop, self.ended = asyncio.new_event_loop(), asyncio.Event()
        self.thread = threading.Thread(target=self.run, daemon=True)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.loop.call_soon_threadsafe(self.ended.set)
        self.thread.join()

    def run(self):
        async def listen():
            server = await self.loop.create_server(self.connect, sock=self.listener, ssl=self.smtps)
            await self.ended.wait()
            server.close()

        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(listen())

    def connect(self):
        options = {"auth_require_tls": False, **self.options}
        return Session(self, hostname="mail.test", authenticator=self.authenticate, **options)

    def authenticate(self, server, session, envelope, mechanism, given):
        self.sign_ins.append(given.login.decode())
        # A careless server, which repeats what it was given.
        encoded = base64.b64encode(b"\0%s\0%s" % given).decode()
        refusal = f"535 {given.password.decode()} ({encoded}) is wrong"
        right = given.password.decode() == self.password
        return AuthResult(success=right, handled=False, message=None if right else refusal)

    async def handle_DATA(self, server, session, envelope):
        if not self.faults.get("dot", "").startswith(("4", "5")):
            text = envelope.original_content.decode()
            self.messages.append(message_from_string(text, policy=policy.SMTPUTF8))
            self.recipients += envelope.rcpt_tos
            self.encrypted = bool(server.transport.get_extra_info("ssl_object"))
        return f"250 Taken, and queued as 4QX{len(self.messages)}"


class Session(SMTP):
    async def push(self, status):
        """Every reply passes through here, so a fault takes the place of a phase's usual one."""
        phases = {"220 mail": "greeting", "250 Take": "dot"}
        if (phase := phases.get(status[:8])) and await self.fault(phase):
            return
        await super().push(status)

    async def fault(self, phase):
        fault = self.event_handler.faults.pop(phase, None)
        if fault == HANG_UP:
            self.transport.abort()
        elif fault and fault != SILENCE:
            await super().push(fault)
            if fault.startswith("421"):
                self.transport.close()
        return fault


def _faulty(command):
    async def answer(self, argument):
        if not await self.fault(command):
            await getattr(SMTP, f"smtp_{command}")(self, argument)

    return answer


for _command in ("EHLO", "STARTTLS", "AUTH", "MAIL", "RCPT", "DATA", "QUIT"):
    setattr(Session, f"smtp_{_command}", _faulty(_command))
