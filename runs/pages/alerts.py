from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ledger.pages.paging import page_of
from runs.models import Alert


@require_safe
def alert_list(request: HttpRequest) -> HttpResponse:
    page = page_of(request, Alert.objects.all())
    context = {
        "page": page,
        "configured": bool(settings.CHECKPOINTS_ALERT_URLS),
        "watching": any(alert.next_try_at for alert in page.rows),
    }
    return render(request, "runs/alerts.html", context)
