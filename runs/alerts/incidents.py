"""One PagerDuty incident for one cause, from its first alert until the cause has ended."""

from urllib.parse import parse_qs, urlencode

from ledger.base import clock
from runs.alerts import rules
from runs.models import Alert
from runs.models.alerts import Incident
from runs.models.run import BULKY
from runs.status.attention import Attention

# By the first part of an alert's key. PagerDuty wakes nobody for a warning, if told to go by these.
_SEVERITIES = {
    "workers": "critical",
    "contradiction": "critical",
    "late": "warning",
    "paused": "warning",
    rules.QUESTIONS: "warning",
}
TEST = {"dedup": "checkpoints-test", "severity": "info"}


def keeps_incidents(url: str) -> bool:
    return url.lower().startswith("pagerduty://")


def is_ours_to_resolve(url: str) -> bool:
    """An address that names its own incident may share it with other causes."""
    return keeps_incidents(url) and not {"dedup", "action"} & _options_in(url)


def opening(alert: Alert) -> dict[str, str]:
    """The incident is stored before it is sent, so a repeat after a crash opens no second one."""
    incident, _ = Incident.objects.get_or_create(key=alert.key, ended=False)
    return {"dedup": str(incident.pk), "severity": _severity(alert.key)}


def resolving(incident: Incident) -> dict[str, str]:
    return {"dedup": str(incident.pk), "action": "resolve"}


def addressed(url: str, options: dict[str, str]) -> str:
    """With apprise's options for an incident, but for those that the address gives itself."""
    ours = {name: value for name, value in options.items() if name not in _options_in(url)}
    if not (keeps_incidents(url) and ours):
        return url
    return f"{url}{'&' if '?' in url else '?'}{urlencode(ours)}"


def note_ends(still_to_tell: set[str]) -> None:
    """A cause that comes back after this gets a new incident, which no late resolve can close."""
    quiet = set(Incident.objects.filter(ended=False).values_list("key", flat=True)) - still_to_tell
    attention = Attention(clock.now())
    if attention.questions.filter(alerted=True).exists():  # their alerts are never open
        quiet.discard(rules.QUESTIONS)
    # An outage's alert is closed by the clock, so only its runs can say whether it is over.
    outages = {key for key in quiet if key.startswith(rules.STOPS)}
    lasting = Alert.objects.filter(key__in=quiet - outages, is_open=True)
    over = quiet - outages - set(lasting.values_list("key", flat=True))
    if over := over | _mended(outages, attention):
        Incident.objects.filter(key__in=over).update(ended=True)


def _mended(outages: set[str], attention: Attention) -> set[str]:
    left = set(outages)
    for run in attention.stopped_runs.defer(*BULKY).iterator() if left else ():
        left.discard(rules.outage_of(run))
        if not left:
            break
    return left


def _severity(key: str) -> str:
    declines = key.startswith(rules.STOPS) and key.endswith(f":{True}")
    return "warning" if declines else _SEVERITIES.get(key.partition(":")[0], "error")


def _options_in(url: str) -> set[str]:
    return {name.lower() for name in parse_qs(url.partition("?")[2])}
