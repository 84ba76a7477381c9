"""The sandbox's mail server. It keeps every message that it takes, and delivers none."""

import asyncio
import socket
from email import message_from_bytes, policy
from pathlib import Path

from aiosmtpd.smtp import SMTP, Envelope, Session

from checkpoints_site.sandbox import samples
from checkpoints_site.sandbox.record import Record


class Mailbox:
    def __init__(self, record: Record) -> None:
        self.record = record

    async def handle_RCPT(
        self, server: SMTP, session: Session, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        if address.endswith(f"@{samples.MISTYPED_DOMAIN}"):
            return f"550 There is no domain {samples.MISTYPED_DOMAIN}"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        message = message_from_bytes(envelope.original_content or b"", policy=policy.default)
        recipient = ", ".join(envelope.rcpt_tos)
        self.record.keep_message(str(message["Message-ID"]), recipient, str(message["Subject"]))
        staged = recipient == samples.order(samples.UNANSWERED_MAIL)["email"]
        if staged and self.record.occasion(recipient) == 1 and server.transport:
            server.transport.close()
        return "250 OK"


def serve(record_path: Path, listener: socket.socket) -> None:
    async def listen() -> None:
        mailbox = Mailbox(Record(record_path))
        server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(mailbox, hostname="sandbox", enable_SMTPUTF8=True), sock=listener
        )
        await server.serve_forever()

    asyncio.run(listen())
