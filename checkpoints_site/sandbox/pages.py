"""What the demo adds to the dashboard."""

import os
import signal
import socket
from contextlib import suppress
from uuid import UUID

from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from checkpoints_site.sandbox.client import ask
from ledger.models import Entry, Movement
from ledger.pages.access import OPERATE, VIEW, allow
from ledger.pages.rendering import render
from ledger.pages.submissions import refuse, tell
from runs.models import Run, Worker


class Demo:
    def __init__(self, request: HttpRequest) -> None:
        self.run_id = request.resolver_match and request.resolver_match.kwargs.get("run_id")

    def charges(self) -> dict[str, object] | None:
        """The sandbox's count beside the ledger's: for this page's order, or for them all."""
        payments = Entry.objects.filter(action__in=["payment", "charge"])
        if self.run_id and not (payments := payments.filter(steps__run=self.run_id)):
            return None
        # Every charge that the ledger knows of, less those that an admin has taken back.
        movements = Movement.objects.filter(entry__in=payments, undo_entry=None)
        made = movements.exclude(kind=Movement.Kind.UNDONE).exclude(
            reverses__kind=Movement.Kind.UNDONE
        )
        in_ledger = made.aggregate(count=Sum("sign"))["count"] or 0
        try:
            counts: list[dict[str, int]] = ask("charges")
        except OSError:
            return {"ledger": in_ledger, "sandbox": "not answering"}
        subjects = [entry.subject for entry in payments] if self.run_id else list(counts[0])
        charges, refunds = (sum(each.get(subject, 0) for subject in subjects) for each in counts)
        return {"ledger": in_ledger, "sandbox": charges, "refunds": refunds}


@allow(post=OPERATE)
def kill_worker(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id)
    worker = Worker.objects.filter(pk=run.worker, host=socket.gethostname()).first()
    with suppress(ProcessLookupError):
        # Only a process of this very demo, in case the row is old and its ID has been reused.
        if worker and os.getpgid(worker.pid) == os.getpgid(0):
            os.kill(worker.pid, signal.SIGKILL)
            tell(request, f"Sent SIGKILL to its worker, process {worker.pid}.")
            return redirect(run)
    refuse(request, "No worker of this demo is running it just now.")
    return redirect(run)


@allow(post=OPERATE)
def more_runs(request: HttpRequest) -> HttpResponse:
    from checkpoints_site.sandbox.demo import start_round

    start_round()
    tell(request, "Started a night, a research run and more orders.")
    return redirect("checkpoints:home")


@allow(get=VIEW)
def mailbox(request: HttpRequest) -> HttpResponse:
    try:
        mail = ask("messages")
    except OSError:
        mail = None
    return render(request, "site/mailbox.html", {"mail": mail})
