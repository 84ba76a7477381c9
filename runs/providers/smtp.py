"""An action that sends a mail. SMTP has no key and no lookup, so what matters is the phase."""

import ipaddress
import re
import smtplib
import ssl
from base64 import b64encode
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP, SMTPUTF8
from email.utils import formatdate
from typing import Any
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured

from ledger.actions import Action, Call, Confirmation, NotSent, Refused, action
from ledger.base.redaction import MASK, describe
from ledger.base.values import storable
from runs.conf import provider_prefix
from runs.providers.waits import unnamed_wait

# Entries store it, so it must not change when this module moves.
IDENTITY = "runs.providers.smtp"

# Takes the effect's subject and its request. Gives the recipient, the subject line and the text.
Compose = Callable[..., tuple[str, str, str]]

# A 4xx names no time. The wait is this many first retries, so up to 20 s by default.
WAIT = 20


class _Later(Exception):
    """A 4xx. It is none of smtplib's errors, which would answer some with another command."""


class _Session(smtplib.SMTP):
    def getreply(self) -> tuple[int, bytes]:
        """In every phase, a 4xx says that the message was not taken, and may be later."""
        code, text = super().getreply()
        if 400 <= code < 500:
            self.close()
            raise _Later(f"{code} {text.decode(errors='replace')}")
        return code, text


class _SecureSession(_Session, smtplib.SMTP_SSL):
    pass


@dataclass(frozen=True)
class Mailer:
    url: SplitResult = field(repr=False)
    password: str = field(repr=False)
    sender: Address
    compose: Compose

    def send(self, call: Call, /, **request: Any) -> str:
        """Returns the Message-ID. A relay may replace that, so its own reply is kept as well."""
        message_id = f"<{call.key}@{self.sender.domain}>"
        try:
            email, subject, text = self.compose(call.subject, **request)
        except Exception as error:
            raise NotSent(f"the message could not be written: {describe(error)}") from error
        try:
            recipient = _envelope_address(email)
            content = self._message(recipient, subject, text, message_id)
        except ValueError as error:
            raise Refused(f"the message can't be addressed: {error}") from error
        try:
            said = self._deliver(call, recipient, content)
        except _Later as reply:
            why = f"the mail server answered {self._masked(str(reply))}"
            raise NotSent(why, retry_after=unnamed_wait(WAIT)) from None
        return Confirmation(message_id, said)

    def _deliver(self, call: Call, recipient: str, content: bytes) -> str:
        """Returns the whole reply, since each server words its queue ID in its own way."""
        with closing(self._connect(call)) as server:
            try:
                self._open_envelope(server, call, recipient)
            except (OSError, ValueError) as error:  # smtplib's own errors are OSErrors
                raise NotSent(f"the mail server was not ready: {_words(error)}") from error
            try:
                said = _expect(call, server, lambda: _hand_over(server, content))
            except OSError as error:
                raise ConnectionError(
                    "the mail server was handed the message, and gave no answer"
                ) from error
            with suppress(OSError):  # it is delivered, whatever becomes of the goodbye
                server.putcmd("QUIT")
        return said

    def _connect(self, call: Call) -> smtplib.SMTP:
        host, seconds = self.url.hostname or "", call.seconds_left()
        try:
            if self.url.scheme == "smtps":
                context = ssl.create_default_context()
                return _SecureSession(host, self.url.port or 465, timeout=seconds, context=context)
            return _Session(host, self.url.port or 587, timeout=seconds)
        except OSError as error:
            raise NotSent(f"no connection to {host}: {_words(error)}") from error

    def _open_envelope(self, server: smtplib.SMTP, call: Call, recipient: str) -> None:
        server.ehlo_or_helo_if_needed()
        upgradable = self.url.scheme == "smtp" and parse_qs(self.url.query).get("tls") != ["off"]
        if upgradable and (
            server.has_extn("starttls") or not _is_loopback(self.url.hostname or "")
        ):
            server.starttls(context=ssl.create_default_context())  # raises if it isn't offered
            server.ehlo()
        if self.url.username:
            self._sign_in(server, unquote(self.url.username))
        options = [] if recipient.isascii() else ["SMTPUTF8"]
        if options and not server.has_extn("smtputf8"):
            raise Refused("the mail server can't deliver to an address that is not ASCII")
        code, text = server.mail(self.sender.addr_spec, options)
        if code != 250:  # about us, not about this message
            raise smtplib.SMTPResponseException(code, text)
        _expect(call, server, lambda: server.rcpt(recipient))
        # Not `server.data`, in which a drop here looks the same as one after the final dot.
        _expect(call, server, lambda: server.docmd("DATA"), range(354, 355))

    def _sign_in(self, server: smtplib.SMTP, name: str) -> None:
        try:
            if (name + self.password).isascii():  # `login` takes nothing else
                server.login(name, self.password)
            elif (reply := server.docmd("AUTH", f"PLAIN {self._plain()}"))[0] != 235:
                raise smtplib.SMTPAuthenticationError(*reply)
        except smtplib.SMTPResponseException as error:
            words = self._masked(_words(error))
            raise NotSent(f"the mail server refused the sign-in: {words}") from None

    def _plain(self) -> str:
        name = unquote(self.url.username or "")
        return b64encode(f"\0{name}\0{self.password}".encode()).decode()

    def _masked(self, words: str) -> str:
        """A server may repeat what it was given, so its own words also stay out of tracebacks."""
        for secret in (self._plain(), b64encode(self.password.encode()).decode(), self.password):
            words = words.replace(secret, MASK) if secret else words
        return words

    def _message(self, recipient: str, subject: str, text: str, message_id: str) -> bytes:
        message = EmailMessage(policy=SMTP if recipient.isascii() else SMTPUTF8)
        message["From"], message["To"] = self.sender, recipient
        if message["To"] != recipient:
            raise ValueError("a mail program would read it as another address")
        # So that a user's text can't pass for a second header or an encoded word.
        message["Subject"] = " ".join(subject.split()).replace("=?", "= ?")
        message["Date"], message["Message-ID"] = formatdate(usegmt=True), message_id
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(storable(text), cte="quoted-printable")
        return message.as_bytes()


def smtp_action(name: str, config: dict[str, Any], compose: Compose, **described: Any) -> Action:
    url = urlsplit(config["url"])
    senders: tuple[Address, ...] = ()
    with suppress(ValueError, IndexError, AttributeError, MessageError):  # the parser raises each
        senders = getattr(SMTP.header_factory("From", config["from"]), "addresses", ())
    if len(senders) != 1 or not senders[0].domain or not senders[0].addr_spec.isascii():
        raise ImproperlyConfigured(
            f"{provider_prefix(name)}FROM must be the sender, such as Shop <shop@example.com>."
        )
    mailer = Mailer(url, config["token"] or unquote(url.password or ""), senders[0], compose)
    return action(name, timeout=config["timeout"], provider=IDENTITY, **described)(mailer.send)


def _envelope_address(email: str) -> str:
    from email_validator import validate_email

    checked = validate_email(email, check_deliverability=False, test_environment=True)
    return checked.ascii_email or checked.normalized


def _hand_over(server: smtplib.SMTP, content: bytes) -> tuple[int, bytes]:
    server.send(re.sub(rb"(?m)^\.", b"..", content).removesuffix(b"\r\n") + b"\r\n.\r\n")
    return server.getreply()


def _expect(
    call: Call,
    server: smtplib.SMTP,
    command: Callable[[], tuple[int, bytes]],
    good: range = range(200, 300),
) -> str:
    if server.sock:
        server.sock.settimeout(call.seconds_left())
    code, text = command()
    said = f"{code} {text.decode(errors='replace')}"
    if 500 <= code < 600:
        raise Refused(f"the mail server answered {said}")
    if code not in good:
        raise smtplib.SMTPResponseException(code, text)
    return said


def _words(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPResponseException):
        said = error.smtp_error
        text = said.decode(errors="replace") if isinstance(said, bytes) else said
        return f"{error.smtp_code} {text}"
    return describe(error)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
