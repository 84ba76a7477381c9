"""Delivers stored alerts through apprise, and pings the outside monitor."""

import hashlib
import logging
import re
from datetime import timedelta
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db.models import Exists, F, QuerySet
from django.db.models.functions import Now

from ledger.base import clock
from ledger.base.mount import mounted
from ledger.base.redaction import describe, safe_text
from runs.alerts import incidents
from runs.logs import get_logger
from runs.models import Alert, Worker
from runs.models.alerts import Incident
from runs.providers import logins
from runs.status.attention import Attention

log = get_logger(__name__)

# A sender that dies is replaced after this long.
CLAIM = timedelta(seconds=100)
LONGEST_WAIT_SECONDS = 300
# So few that alerts are not kept waiting behind them.
RESOLVES_AT_A_TIME = 5
# Chat services read <!channel>, <link|label> and @everyone as commands.
_INERT = str.maketrans("<>", "‹›")
_MENTION = re.compile(r"@(?=everyone|here|channel|all\b)", re.I)


def check_addresses() -> None:
    for number, url in enumerate(settings.CHECKPOINTS_ALERT_URLS, 1):
        import apprise

        if not apprise.Apprise().add(url):
            raise ImproperlyConfigured(
                f"Address {number} in CHECKPOINTS_ALERT_URLS is not one that apprise understands."
            )


def any_due() -> Exists:
    return Exists(Alert.objects.filter(next_try_at__lte=Now()))


def send_next() -> None:
    now = clock.now()
    alert = Alert.objects.filter(next_try_at__lte=now).order_by("next_try_at").first()
    if alert is None:
        return
    as_read = Alert.objects.filter(pk=alert.pk, tries=alert.tries)
    if not as_read.update(tries=alert.tries + 1, next_try_at=now + CLAIM):
        return  # Another host has it, or a person has dismissed it.
    alert.refresh_from_db()
    ours, errors = Alert.objects.filter(pk=alert.pk), []
    # Another goes first each time, so that one which hangs can't starve the rest.
    urls = settings.CHECKPOINTS_ALERT_URLS
    first = (alert.tries - 1) % len(urls)
    for url in urls[first:] + urls[:first]:
        if (digest := _digest(url)) in alert.taken_by:
            continue
        incident = incidents.opening(alert) if incidents.keeps_incidents(url) else {}
        if error := notify(url, alert.sentence, alert.path, incident):
            errors.append(error)
        else:
            alert.taken_by.append(digest)
            ours.update(taken_by=alert.taken_by)
    if not errors:
        ours.update(next_try_at=None, sent_at=clock.now(), error="")
        return
    wait = min(settings.CHECKPOINTS_RETRY_SECONDS * 2 ** min(alert.tries, 20), LONGEST_WAIT_SECONDS)
    # While this send was in flight, a person may have dismissed it or another host delivered it.
    wanted, error = ours.exclude(next_try_at=None), " ".join(errors)
    if wanted.update(next_try_at=clock.now() + timedelta(seconds=wait), error=error):
        log.warning("An alert was not delivered, and will be tried again: %s", error)


def resolve_incidents() -> None:
    """Tells PagerDuty of each cause that has ended. To hear that twice does no harm."""
    if not Incident.objects.exists():
        return
    urls = list(filter(incidents.is_ours_to_resolve, settings.CHECKPOINTS_ALERT_URLS))
    # An alert that came after its resolve would open the incident again, for good.
    unsent = Alert.objects.exclude(next_try_at=None).values_list("key", "taken_by")
    digests = set(map(_digest, urls))
    incidents.note_ends({key for key, taken_by in unsent if not digests.issubset(taken_by)})
    for incident in Incident.objects.filter(ended=True)[:RESOLVES_AT_A_TIME]:
        errors = [notify(url, "It has ended.", "/", incidents.resolving(incident)) for url in urls]
        if error := " ".join(filter(None, errors)):
            log.warning("An incident was not resolved, and will be tried again: %s", error)
            return
        incident.delete()


def _digest(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:16]


def stuck() -> QuerySet[Alert]:
    """The unsent alerts that a person may dismiss. With no address, that is all of them."""
    if settings.CHECKPOINTS_ALERT_URLS:
        return Attention(clock.now()).undelivered_alerts
    return Alert.objects.exclude(next_try_at=None)


def dismiss(ids: list[int]) -> None:
    """It counts as a try, so a sender that has read one can't claim it.

    The rules then take it as told, and don't fold later news into an alert that is never sent.
    """
    Alert.objects.filter(pk__in=ids).update(next_try_at=None, tries=F("tries") + 1)


def notify(url: str, sentence: str, path: str, incident: dict[str, str] = incidents.TEST) -> str:
    """Why the address did not take it, or "" if it did."""
    import apprise

    # What it logs can hold an address's token, so that is stored with the alert, redacted, instead.
    logging.getLogger("apprise").propagate = False
    text = _MENTION.sub("@ ", " ".join(safe_text(sentence, 500).split()).translate(_INERT))
    title = text if len(text) <= 80 else text[:79] + "…"
    with apprise.LogCapture(level=logging.WARNING, fmt="%(message)s") as said:
        taken = apprise.Apprise(incidents.addressed(url, incident)).notify(
            f"{text}\n{_link(path)}",
            f"Checkpoints: {title}",
            notify_type=apprise.NotifyType.FAILURE,
            body_format=apprise.NotifyFormat.TEXT,
        )
        why = " ".join(said.getvalue().split()) or "it was not taken."
    return "" if taken else f"{url.partition(':')[0]}: {safe_text(why, 300)}"


def _link(path: str) -> str:
    """The setting may be the pages' whole address, or the site's alone."""
    address: str = settings.CHECKPOINTS_URL
    return address + (path if urlsplit(address).path else mounted(path))


def ping_monitor() -> None:
    """Only while the database answers and a worker is alive, so that silence means trouble."""
    if Worker.served_queues(clock.now()):
        try:
            url = urlsplit(settings.CHECKPOINTS_MONITOR_URL)
            request = Request(logins.without_login(url).geturl())
            if login := logins.basic(url):
                request.add_unredirected_header("Authorization", f"Basic {login}")
            urlopen(request, timeout=10).close()
        except Exception as error:
            log.warning("The monitor was not reached: %s", describe(error))
