"""A form acts once and on what it showed, whatever happened between its page and its press."""

import re
import threading
from datetime import timedelta
from uuid import uuid4

import pytest
from django.contrib.sessions.models import Session
from django.db.models import F
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.template import engines
from django.urls import path

from checkpoints_site import urls
from checkpoints_site.sandbox import pages as demo
from ledger.models import AuditEvent, Submission
from ledger.pages import submissions
from ledger.pages.access import OPERATE, VIEW, allow
from ledger.pages.submissions import check_shown, refuse, tell
from runs.models import Token
from tests.support.forms import address_of, form_in, forms_in, notices, sign_in, signed_in
from tests.support.inline import finish, order
from tests.support.processes import ROOT
from tests.support.routes import HTML_PAGES, addresses

PAGE = """{% extends "checkpoints/base.html" %}{% block content %}
<form method="post" action="/till/ring/">{% submission price %}
  <input name="item" value="{{ request.POST.item|default:'lamp' }}"><button>Ring</button></form>
{% endblock %}"""
HERE = "/till/?aisle=3"
SOLD = "Sold a lamp at 10."
REPEATED = f"This form had already been sent, and acted only once. The first time: {SOLD}"


class Till:
    """The state behind a form that would act as often as it was let."""

    price, is_shut = 10, False

    def after_selling():
        pass


def sales():
    return list(AuditEvent.objects.filter(by="till").order_by("pk").values_list("what", flat=True))


def till(request):
    return HttpResponse(engines["django"].from_string(PAGE).render({"price": Till.price}, request))


@allow(post=OPERATE)
def ring(request):
    if request.POST["item"] == "?":
        return till(request)
    if Till.is_shut:
        refuse(request, "The till is shut.")
        return redirect("/till/")
    check_shown(request, Till.price, "The price")
    AuditEvent.record("till", sold := f"Sold a {request.POST['item']} at {Till.price}.")
    Till.after_selling()
    tell(request, sold)
    return redirect("/till/?sold=1")


urlpatterns = [
    *urls.urlpatterns,
    path("till/", allow(get=VIEW)(till)),
    path("till/ring/", ring),
    path("added/", lambda request: HttpResponse("A page with no guard of its own")),
    path("demo/kill/<uuid:run_id>/", demo.kill_worker),
    path("demo/more/", demo.more_runs),
]


@pytest.fixture
def olga(database, settings):
    settings.ROOT_URLCONF = __name__
    return signed_in("operator", "olga")


@pytest.fixture
def form(olga):
    return form_in(olga.get(HERE), "Ring")


def end_sessions():
    Session.objects.all().delete()


def sign_in_again(client, name="olga"):
    end_sessions()
    sign_in(client.get("/sign-in/"), name)


@pytest.mark.both_databases
def test_presses_that_come_while_the_first_is_in_hand_wait_and_are_told_of_it(form, monkeypatch):
    waiting, pause = set(), submissions.time.sleep
    all_wait = threading.Event()

    class Time:
        def sleep(seconds):
            waiting.add(threading.get_ident())
            if len(waiting) == 3:
                all_wait.set()
            pause(seconds)

    monkeypatch.setattr(submissions, "time", Time)
    monkeypatch.setattr(Till, "after_selling", lambda: all_wait.wait(10))
    answers = form.press_at_once(4)

    assert (sales(), all_wait.is_set()) == ([SOLD], True)
    assert sorted(map(notices, answers)) == [SOLD, *[REPEATED] * 3]
    assert set(map(address_of, answers)) == {"/till/?sold=1"}


@pytest.mark.both_databases
def test_a_refused_press_is_judged_anew_each_time(form, monkeypatch):
    monkeypatch.setattr(Till, "is_shut", True)
    assert [notices(each) for each in form.press_at_once(4)] == ["The till is shut."] * 4
    Till.is_shut = False
    assert (notices(form.press()), sales()) == (SOLD, [SOLD])


def test_after_back_the_same_fields_are_a_repeat_and_other_fields_a_new_press(form, olga):
    assert [notices(form.press()) for _ in range(3)] == [SOLD, REPEATED, REPEATED]
    form.fill(item="rug").press()
    form_in(olga.get(HERE), "Ring").press()
    assert sales() == [SOLD, "Sold a rug at 10.", SOLD]


def test_a_repeat_is_told_of_the_first_press_even_when_its_facts_have_moved(form, monkeypatch):
    form.press()
    monkeypatch.setattr(Till, "price", 950)
    assert (notices(form.press()), sales()) == (REPEATED, [SOLD])


def test_a_stale_tab_does_nothing_and_gets_its_page_as_it_stands(form, monkeypatch):
    monkeypatch.setattr(Till, "price", 950)
    for _ in range(2):
        page = form.press()
        assert notices(page).startswith("The price has changed since that page was shown")
    assert (address_of(page), sales()) == (HERE, [])
    assert notices(form_in(page, "Ring").press()) == "Sold a lamp at 950."


def test_a_form_that_came_back_with_an_error_keeps_its_facts_and_its_page(form, monkeypatch):
    monkeypatch.setattr(Till, "price", 950)
    again = form_in(form.fill(item="?").press(), "Ring")
    page = again.fill(item="lamp").press()
    assert (page.status_code, address_of(page), sales()) == (200, HERE, [])


def test_a_script_needs_only_the_csrf_token(form):
    form.fill(once=None, shown=None, back=None, since=None)
    form.press(), form.press()
    assert sales() == [SOLD, SOLD]


def test_a_press_that_failed_after_it_acted_is_not_repeated(form, monkeypatch):
    monkeypatch.setattr(Till, "after_selling", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        form.press()
    page = form.press()
    assert "how that ended is not known" in notices(page)
    assert (address_of(page), sales()) == (HERE, [SOLD])


def test_a_press_that_found_nothing_is_not_called_cut_off(form, monkeypatch):
    def gone(*arguments):
        raise Http404

    monkeypatch.setitem(globals(), "check_shown", gone)
    assert [form.press().status_code for _ in range(2)] == [404, 404]


def test_a_press_whose_server_died_is_not_repeated_and_old_presses_are_forgotten(form, olga):
    form.press()
    Submission.objects.update(location="", account="", at=F("at") - submissions.IN_HAND)
    assert "how that ended is not known" in notices(form.press())
    assert sales() == [SOLD]

    Submission.objects.update(at=F("at") - submissions.KEPT - timedelta(seconds=1))
    form_in(olga.get(HERE), "Ring").press()
    assert [each.account for each in Submission.objects.all()] == [SOLD]


@pytest.mark.parametrize("cookies_too", [False, True])
@pytest.mark.parametrize(
    ("earlier", "account"), [([], "That press did nothing."), ([SOLD], REPEATED)]
)
def test_a_press_after_the_session_ended_says_what_became_of_it(
    form, olga, earlier, account, cookies_too
):
    for _ in earlier:
        form.press()
    olga.cookies.clear() if cookies_too else end_sessions()
    asked = form.press()
    assert notices(asked) == f"Your session has ended. {account}"
    assert (address_of(sign_in(asked, "olga")), sales()) == (HERE, earlier)


@pytest.mark.parametrize(
    ("earlier", "account"), [([], "That press did nothing."), ([SOLD], REPEATED)]
)
def test_a_form_from_before_the_last_sign_in_gets_its_page_back(form, olga, earlier, account):
    for _ in earlier:
        form.press()
    sign_in_again(olga)
    page = form.press()
    assert notices(page) == f"That page was from before you last signed in. {account}"
    assert (address_of(page), sales()) == (HERE, earlier)
    assert notices(form_in(page, "Ring").press()) == SOLD


@pytest.mark.parametrize("token", [None, "x" * 64])
def test_any_other_bad_csrf_token_is_still_refused(form, token):
    assert (form.fill(csrfmiddlewaretoken=token).press().status_code, sales()) == (403, [])


@pytest.mark.parametrize("back", ["//elsewhere.invalid/", "https://elsewhere.invalid/", "/a\nb"])
def test_only_a_page_of_this_site_is_gone_back_to(form, monkeypatch, back):
    monkeypatch.setattr(Till, "price", 950)
    assert form.fill(back=back).press(follow=False).url == "/"


@pytest.mark.thorough
def test_every_button_leads_back_to_its_page_after_a_sign_in(database, provider):
    provider.fail("reservation", 402)
    Token.issue("shop", ["read"], [], "ada")
    address, ada = addresses(finish(order())), signed_in("admin", "ada")
    pages = [page for route in HTML_PAGES if (page := ada.get(address(route))).status_code == 200]
    shown = {
        (address_of(page), form.url): form
        for page in pages
        for form in forms_in(page)
        if form.url != "/sign-out/" or address_of(page) == "/tokens/"
    }
    assert {"/people/", "/password/", "/sign-out/", "/tokens/"} < {url for _, url in shown}
    logged = AuditEvent.objects.count()
    for (here, _), form in shown.items():
        end_sessions()
        for landed in (sign_in(form.press(), "ada"), form.press()):
            assert (landed.status_code, address_of(landed)) == (200, here), form.url
    assert AuditEvent.objects.count() == logged


@pytest.mark.parametrize("button", ["/demo/more/", f"/demo/kill/{uuid4()}/"], ids=["more", "kill"])
def test_the_demos_buttons_need_an_operator_and_lead_back_too(form, button):
    viewers = form_in(signed_in("viewer").get(HERE), "Ring")
    form.url = viewers.url = button
    assert viewers.press().status_code == 403
    end_sessions()
    assert address_of(sign_in(form.press(), "olga")) == HERE


def test_a_page_that_is_added_to_the_site_is_still_guarded(olga, client):
    assert client.get("/added/").url == "/sign-in/?next=/added/"
    for who, status in ((signed_in("viewer"), 403), (olga, 200)):
        form = form_in(who.get(HERE), "Ring")
        form.url = "/added/"
        assert form.press().status_code == status


def test_signing_out_twice_is_said_and_signing_in_then_works(olga):
    form = form_in(olga.get(HERE), "Sign out")
    assert notices(form.press()) == "You signed out."
    assert olga.get(HERE).status_code == 302
    assert notices(second := form.press()).endswith("The first time: You signed out.")
    assert address_of(sign_in(second, "olga")) == HERE


def test_a_second_tabs_sign_in_form_leads_on_to_its_page(olga):
    end_sessions()
    one, other = (olga.get(here, follow=True) for here in ("/", HERE))
    sign_in(one, "olga")
    page = sign_in(other, "olga")
    assert (address_of(page), notices(page)) == (HERE, "You were already signed in, as olga.")


def test_a_refresh_does_not_use_up_what_a_press_was_told(form, olga):
    onward = form.press(follow=False).url
    olga.get("/", headers={"HX-Request": "true", "HX-Target": "live"})
    assert notices(olga.get(onward)) == SOLD


def test_every_form_that_posts_carries_a_submission():
    found = {
        (page.name, number): form
        for folder in ("templates", "checkpoints_site/templates")
        for page in (ROOT / folder).rglob("*.html")
        for number, form in enumerate(re.findall(r"<form\b.*?</form>", page.read_text(), re.S))
        if re.search(r"method=[\"']?post", form, re.I)
    }
    assert len(found) > 20
    assert [name for (name, _), form in found.items() if "{% submission" not in form] == [
        "sign_in.html"
    ]
