"""Single requests through the SDK, inside one deadline. Every failure comes back as a Reply."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import Any

from ledger.actions import Call, NotSent, Unavailable
from ledger.base.redaction import MASK
from runs.providers.idle import Idle
from runs.providers.waits import retry_after, unnamed_wait

Object = dict[str, Any]
KEY_FIELD = "checkpoints_key"
# Stripe's limits are by the second. The wait is this many first retries: up to 4 s by default.
WAIT = 4

_idle: Idle[Any] = Idle()


@dataclass(frozen=True)
class Reply:
    status: int  # 0 if no answer came
    body: Object = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    message: str = ""

    @property
    def ok(self) -> bool:
        return self.status == 200 and "object" in self.body

    @property
    def error(self) -> Object:
        error = self.body.get("error")
        return error if isinstance(error, dict) else {}

    @property
    def replayed(self) -> bool:
        """It is the saved answer to this key, and will be until Stripe forgets the key."""
        return self.headers.get("Idempotent-Replayed") == "true"

    @property
    def should_retry(self) -> bool | None:
        return {"true": True, "false": False}.get(self.headers.get("Stripe-Should-Retry", ""))

    @property
    def limited(self) -> bool:
        return (self.status == 429 or self.error.get("code") == "rate_limit") and not self.replayed

    @property
    def turned_away(self) -> bool:
        """Stripe did not begin on it."""
        return self.limited or (self.status in (401, 403) and not self.replayed)

    @property
    def wait(self) -> float | None:
        """The seconds to wait, if Stripe has asked us back. Its headers outrank the status."""
        if (named := retry_after(self.headers)) is not None:
            return named
        asked = self.limited if self.should_retry is None else self.should_retry
        return unnamed_wait(WAIT) if asked and not self.replayed else None

    def not_sent(self) -> NotSent:
        return NotSent(str(self), retry_after=self.wait)

    def in_doubt(self) -> Unavailable:
        return Unavailable(str(self), retry_after=self.wait)

    @property
    def key_misused(self) -> bool:
        """Another request has run under this key, and nothing says what it did."""
        return self.status == 400 and self.error.get("type") == "idempotency_error"

    @property
    def rejected(self) -> bool:
        """Stripe read the request and said no, and would again."""
        said_no = self.status in (400, 402, 404) and bool(self.error)
        return said_no and not (self.should_retry or self.turned_away or self.key_misused)

    def __str__(self) -> str:
        if not self.status:
            return self.message
        return f"Stripe answered {self.status}" + (f": {self.message}" if self.message else "")


class Unreadable(Unavailable):
    """Stripe did not show what was asked for. That says nothing of whether it exists."""


@dataclass(frozen=True)
class Api:
    secret_key: str = field(repr=False)
    stand_in: str | None
    deadline: datetime
    session: Any

    def read(self, path: str, **params: Any) -> Object:
        reply = self._request("get", path, params)
        if not reply.ok:
            raise Unreadable(str(reply), retry_after=reply.wait)
        return reply.body

    def post(self, path: str, key: str | None = None, **params: Any) -> Reply:
        return self._request("post", path, {**params, "idempotency_key": key})

    def create(self, path: str, call: Call, **params: Any) -> Reply:
        """Steps to the next key past each saved 5xx, which Stripe would repeat for a day.

        Only a replay proves that a failure was saved. So every sender, even one from a restored
        database, passes the same keys and stops at the same object.
        """
        metadata = {KEY_FIELD: call.key, "checkpoints_subject": call.subject}
        keys = (f"{call.key}:create:{number}" for number in count(1))
        replies = (self.post(path, key, **params, metadata=metadata) for key in keys)
        return next(reply for reply in replies if not (reply.replayed and reply.status >= 500))

    def _request(self, method: str, path: str, params: Object) -> Reply:
        import stripe
        from urllib3 import Timeout

        seconds = (self.deadline - datetime.now(UTC)).total_seconds()
        if seconds <= 0:
            return Reply(0, message="the time allowed for Stripe ran out")
        stripe.enable_telemetry = False  # the SDK has no switch for one client
        timeout: Any = Timeout(total=seconds)  # a number would count twice: to connect, and to read
        client = stripe.StripeClient(
            self.secret_key,
            base_addresses={"api": self.stand_in or stripe.DEFAULT_API_BASE},
            max_network_retries=0,
            http_client=stripe.RequestsClient(timeout, self.session),
        )
        # The SDK's exceptions stop here, since their text may quote the secret key.
        try:
            response = client.raw_request(method, f"/v1/{path}", **params)
        except stripe.APIConnectionError as error:
            return Reply(0, message=f"no answer from Stripe ({type(error.__cause__).__name__})")
        except stripe.StripeError as error:
            message = str(error).replace(self.secret_key, MASK)[:300]
            return Reply(
                error.http_status or 0, _object(error.json_body), error.headers or {}, message
            )
        return Reply(response.code, _object(response.data), response.headers)


@contextmanager
def connected(secret_key: str, stand_in: str | None, deadline: datetime) -> Iterator[Api]:
    """The requests of one call share a connection. urllib3 checks a kept one before it is used."""
    import requests

    session = _idle.take(stand_in) or requests.Session()
    session.max_redirects = 0
    session.trust_env = stand_in is None  # no proxy for loopback
    try:
        yield Api(secret_key, stand_in, deadline, session)
    finally:
        session.cookies.clear()
        _idle.keep(stand_in, session)


def _object(body: object) -> Object:
    return body if isinstance(body, dict) else {}
