from django.conf import settings
from django.http import HttpRequest, HttpResponse

from ledger.pages.access import VIEW, allow
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from runs.models import Alert


@allow(get=VIEW)
def alert_list(request: HttpRequest) -> HttpResponse:
    page = page_of(request, Alert.objects.all())
    context = {
        "page": page,
        "configured": bool(settings.CHECKPOINTS_ALERT_URLS),
        "watching": any(alert.next_try_at for alert in page.rows),
    }
    return render(request, "checkpoints/runs/alerts.html", context)
