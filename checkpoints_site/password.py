"""The page where anyone changes their own password."""

from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.debug import sensitive_post_parameters

from ledger.models import AuditEvent
from ledger.pages.access import VIEW, allow, author
from ledger.pages.rendering import render
from ledger.pages.submissions import Stale, tell


@sensitive_post_parameters()
@allow(get=VIEW, post=VIEW)
def change(request: HttpRequest) -> HttpResponse:
    person = request.user
    assert isinstance(person, User)
    given = request.POST if request.method == "POST" else None
    form = PasswordChangeForm(person, given, label_suffix="")
    if not form.is_valid():
        return render(request, "site/password.html", {"form": form})
    as_read = User.objects.filter(pk=person.pk, password=person.password, is_active=True)
    form.save(commit=False)
    with transaction.atomic():
        # Saving the whole row would undo what an admin did while the password was being hashed.
        if not as_read.update(password=person.password):
            raise Stale("Your account has just been changed, so this press did nothing.")
        AuditEvent.record(author(request), "Changed their own password")
    update_session_auth_hash(request, person)
    tell(request, "Changed your password. Your other sessions have ended.")
    return redirect("checkpoints:home")
