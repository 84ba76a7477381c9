"""The list of alerts, where those that don't get through can be dismissed."""

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from ledger.models import AuditEvent
from ledger.pages.access import OPERATE, VIEW, allow, author
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from ledger.pages.submissions import check_shown, refuse, tell
from runs.alerts import delivery
from runs.models import Alert


@allow(get=VIEW)
def alert_list(request: HttpRequest) -> HttpResponse:
    page, configured = page_of(request, Alert.objects.all()), bool(settings.CHECKPOINTS_ALERT_URLS)
    context = {
        "page": page,
        "configured": configured,
        "stuck": _ids(delivery.stuck()),
        "moving": configured and any(alert.next_try_at for alert in page.rows),
    }
    return render(request, "checkpoints/runs/alerts.html", context)


@allow(post=OPERATE)
def dismiss(request: HttpRequest) -> HttpResponse:
    here = reverse("checkpoints:alerts")
    with transaction.atomic():
        ids = _ids(delivery.stuck().select_for_update())
        if not ids:
            refuse(request, "No undelivered alert is left to dismiss.")
            return redirect(here)
        check_shown(request, ids, "The list of undelivered alerts")
        delivery.dismiss(ids)
        did = f"Dismissed {len(ids):,} undelivered alert{'s' if len(ids) > 1 else ''}"
        AuditEvent.record(author(request), did, here)
    tell(request, f"{did}.")
    return redirect(here)


def _ids(alerts: QuerySet[Alert]) -> list[int]:
    return list(alerts.order_by("pk").values_list("pk", flat=True))
