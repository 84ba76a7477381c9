"""Any HTTP service that keeps the contract in docs/reference/providers.md."""

import http.client
import json
import select
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

from ledger.actions import Action, Call, NotSent, Refused, RefusedForGood, Unavailable, action
from ledger.base import values
from runs.providers import logins
from runs.providers.explanations import explanation
from runs.providers.idle import Idle
from runs.providers.waits import retry_after

MAX_ANSWER_BYTES = 1_000_000
NOT_SENT = {401, 403, 404, 429}

_idle: Idle[http.client.HTTPConnection] = Idle()


@dataclass(frozen=True)
class Reply:
    status: int
    body: dict[str, Any]
    why: str = ""  # in the provider's words, without our secrets
    retry_after: float | None = None

    def text(self, name: str) -> str:
        found = self.body.get(name)
        return str(found).strip() if type(found) in (str, int) else ""

    def __str__(self) -> str:
        said = " ".join(self.why.split())[:300]
        return f"the provider answered {self.status}" + (f": {said}" if said else "")


@dataclass(frozen=True)
class HttpProvider:
    action: str
    url: str = field(repr=False)
    token: str = field(repr=False)
    dedupes: bool = False

    def send(self, call: Call, /, **request: Any) -> str:
        body = {"action": self.action, "subject": call.subject, "request": request}
        return _confirmation(self._ask("POST", "", call, body))

    def find(self, call: Call, /, **request: Any) -> str | None:
        reply = self._ask("GET", f"/{quote(call.key)}", call)
        if reply.status == 404:
            return None
        if reply.status not in (200, 201, 402):  # any other no is to the question, not to the send
            raise Unavailable(str(reply), retry_after=reply.retry_after)
        return _confirmation(reply)

    def undo(self, call: Call, confirmation_id: str) -> str:
        body = {"action": self.action, "subject": call.subject, "request": call.request}
        return _confirmation(self._ask("POST", "/undo", call, {**body, "id": confirmation_id}))

    def _ask(self, method: str, suffix: str, call: Call, body: Any = None) -> Reply:
        """One request: no redirect, and no retry that we can't see.

        A kept connection may be dropped just as it is used, and nobody can tell whether the request
        arrived. So only a lookup, or a send that its key makes safe to repeat, is given one.
        """
        headers = {"Content-Type": "application/json", "User-Agent": "Checkpoints"}
        if body is not None:
            headers["Idempotency-Key"] = call.key
        url = urlsplit(self.url)
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        elif login := logins.basic(url):
            headers["Authorization"] = f"Basic {login}"
        path = (url.path.rstrip("/") + suffix if suffix else url.path) or "/"
        repeatable, reusable = self.dedupes or method == "GET", False
        connection = (_kept_connection(url) if repeatable else None) or _connect(url, call)
        try:
            payload = None if body is None else values.as_json(body).encode()
            connection.sock.settimeout(call.seconds_left())
            connection.request(method, f"{path}?{url.query}".rstrip("?"), payload, headers)
            response = connection.getresponse()
            content = response.read(MAX_ANSWER_BYTES)
            reusable = repeatable and response.isclosed() and not response.will_close
            return _reply(response, content, [self.token, *logins.secrets_in(url)])
        except TimeoutError as error:
            raise TimeoutError("the provider did not answer in time") from error
        except (ConnectionError, http.client.HTTPException) as error:
            raise ConnectionError("the connection dropped before the answer came") from error
        finally:
            if reusable:
                _idle.keep((url.scheme, url.netloc), connection)
            else:
                connection.close()


def _kept_connection(url: SplitResult) -> http.client.HTTPConnection | None:
    while connection := _idle.take((url.scheme, url.netloc)):
        poll = select.poll()
        poll.register(connection.sock, select.POLLIN)
        if not poll.poll(0):  # anything to read is the provider's close, or an answer to nothing
            return connection
        connection.close()
    return None


def _connect(url: SplitResult, call: Call) -> http.client.HTTPConnection:
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    connection = kind(url.hostname or "", url.port, timeout=call.seconds_left())
    try:
        connection.connect()
    except OSError as error:
        connection.close()
        raise NotSent(f"no connection to {url.hostname}: {error.strerror or error}") from error
    return connection


def http_action(name: str, config: dict[str, Any], **described: Any) -> Action:
    provider = HttpProvider(name, config["url"], config["token"], bool(config["dedupes_for"]))
    declared = action(
        name,
        dedupes_for=config["dedupes_for"] or None,
        settles_after=config["settles_after"] or None,
        timeout=config["timeout"],
        provider=config["identity"] or logins.without_login(urlsplit(config["url"])).netloc.lower(),
        **described,
    )(provider.send)
    if config["lookup"]:
        declared.lookup(provider.find)
        declared.undo_lookup(lambda call, confirmation_id: provider.find(call))
    if config["undo"]:
        declared.undo(provider.undo)
    return declared


def _confirmation(reply: Reply) -> str:
    if reply.status in (200, 201) and reply.text("id"):
        return reply.text("id")
    if reply.status == 402 or (400 <= reply.status < 500 and reply.text("refused")):
        refusal = RefusedForGood if reply.body.get("final") is True else Refused
        raise refusal(reply.why or "the provider declined it")
    if reply.status in NOT_SENT:
        raise NotSent(str(reply), retry_after=reply.retry_after)
    # Even a 503 may come from a proxy, after the service behind it has acted.
    lacking = ", with no confirmation ID" if reply.status < 300 or not reply.why else ""
    raise Unavailable(f"{reply}{lacking}", retry_after=reply.retry_after)


def _reply(response: http.client.HTTPResponse, content: bytes, secrets: list[str]) -> Reply:
    try:
        said = json.loads(content)
    except (ValueError, RecursionError):
        plain = response.getheader("Content-Type", "").lower().startswith("text/plain")
        said = content.decode(errors="replace") if plain else None
    reply = Reply(response.status, said if isinstance(said, dict) else {})
    if reply.status in (200, 201) and reply.text("id"):
        return reply
    why = logins.masked(reply.text("refused") or explanation(said), secrets)
    return replace(reply, why=why, retry_after=retry_after(response.headers))
