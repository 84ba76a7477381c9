"""/health for anyone, and /metrics for Prometheus."""

from collections import Counter

from django.db import DatabaseError, InterfaceError
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from ledger.base import clock
from ledger.base.reasons import Reason
from runs.api.errors import ApiError, error
from runs.api.tokens import Bearer
from runs.models import Alert, Run, State, Worker
from runs.models.states import STOPPED
from runs.status.attention import Attention, Need
from runs.status.motion import ACTIVE

WAITS_OF_RANGES = (Reason.RETRY, Reason.PROVIDER, Reason.LIMIT)


@never_cache
@require_safe
def health(request: HttpRequest) -> HttpResponse:
    try:
        database, workers = True, bool(Worker.served_queues(clock.now()))
    except (DatabaseError, InterfaceError):
        database = workers = False
    return JsonResponse({"database": database, "workers": workers}, status=200 if workers else 503)


@never_cache
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    """Gauges of what is unfinished, read from the database, so every host gives the same."""
    from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

    try:
        Bearer("metrics")(request)
    except ApiError as refusal:
        return error(refusal.status, str(refusal), refusal.field)
    registry, now = CollectorRegistry(), clock.now()
    attention = Attention(now)

    def gauge(name: str, about: str, *labels: str) -> Gauge:
        return Gauge(f"checkpoints_{name}", about, labels, registry=registry)

    runs = gauge("runs", "Runs that are not final.", "agent", "state")
    waiting = gauge("runs_waiting", "Runs that wait, by what they wait for.", "agent", "reason")
    others = Run.objects.filter(state__in=[*ACTIVE, *STOPPED], range_of=None)
    for agent, state, count in others.values_list("agent", "state").annotate(Count("pk")):
        runs.labels(agent, state).set(count)
    by_reason = Run.objects.filter(state=State.WAITING).values_list("agent", "reason")
    # Ranges are taken off afterwards, so that the waiting runs are counted from their index alone.
    ranges = Counter(by_reason.filter(range_of__isnull=False, reason__in=WAITS_OF_RANGES))
    for agent, reason, rows in by_reason.annotate(count=Count("*")):
        if count := rows - ranges[agent, reason]:
            runs.labels(agent, State.WAITING).inc(count)
            waiting.labels(agent, reason).set(count)
    workers = gauge("workers", "Workers that are alive.", "queue")
    due = gauge("queue_runs", "Runs that are due and wait for a worker.", "queue")
    waited = gauge("queue_wait_seconds", "The longest that one of those has waited.", "queue")
    for queue in attention.queues:
        workers.labels(queue.name).set(queue.workers)
        due.labels(queue.name).set(queue.due)
        waited.labels(queue.name).set((now - (queue.oldest or now)).total_seconds())
    needs = gauge("needs_a_person", "What the home page lists as needing a person.", "kind")
    counts = {need: attention.count(need) for need in Need}
    for need, count in counts.items():
        needs.labels(need).set(count)
    gauge("runs_stalled", "Runs that lost their worker, and have no other.").set(
        counts[Need.STALLED_RUN]
    )
    gauge("nights_amiss", "Nights missed, held back or never started.").set(
        counts[Need.MISSED_NIGHT]
    )
    gauge("entries_in_doubt", "Effects that may have happened.").set(
        attention.entries_in_doubt.count()
    )
    gauge("alerts_unsent", "Alerts still to be delivered.").set(
        Alert.objects.exclude(next_try_at=None).count()
    )
    return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)
