from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ledger.base import clock
from ledger.pages.access import OPERATE, VIEW, allow
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from ledger.pages.submissions import check_shown
from runs.models import Alert
from runs.status.attention import Attention


@allow(get=VIEW)
def alert_list(request: HttpRequest) -> HttpResponse:
    page = page_of(request, Alert.objects.all())
    context = {
        "page": page,
        "configured": bool(settings.CHECKPOINTS_ALERT_URLS),
        "watching": any(alert.next_try_at for alert in page.rows),
    }
    return render(request, "checkpoints/runs/alerts.html", context)


@allow(post=OPERATE)
def dismiss(request: HttpRequest) -> HttpResponse:
    with transaction.atomic():
        unsent = list(
            Attention(clock.now())
            .undelivered_alerts.select_for_update()
            .order_by("pk")
            .values_list("pk", flat=True)
        )
        check_shown(request, unsent, "The list of undelivered alerts")
        Alert.objects.filter(pk__in=unsent).update(next_try_at=None)
    return redirect("checkpoints:alerts")
