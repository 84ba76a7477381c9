"""The pages and the API under a shop's own prefix, users and middleware."""

import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission, User
from django.contrib.sessions.models import Session
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection, transaction
from django.test import Client
from django.urls import get_resolver

from ledger.base import clock
from ledger.models import AuditEvent
from runs.alerts import delivery, rules
from runs.models import Run, Token
from runs.models.run import new_id
from runs.operations import control, retention
from tests.host.conftest import PREFIX
from tests.site.test_access import routes
from tests.support.forms import address_of, form_in, notices
from tests.support.inline import finish, order
from tests.support.ledger_pages import words
from tests.support.routes import ADMIN, FOR_TOKENS, OPERATOR, PAGES, VIEWER, addresses
from tests.support.webhook import Webhook

pytestmark = pytest.mark.usefixtures("host")

ROUTES = sorted(routes(get_resolver("runs.urls")))
OPEN = {"health", "api/", "api/{rest}", "api/openapi.json"}


def person(*permissions, **options):
    user = User.objects.create(username=f"person-{User.objects.count()}", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    client = Client(**options)
    client.force_login(user)
    return client


@pytest.fixture
def run(provider):
    provider.fail("reservation", 402)
    return finish(order())


@pytest.fixture
def address(run):
    filled = addresses(run)
    return lambda route: PREFIX + filled(route)[1:]


def test_a_customer_with_no_permission_sees_nothing_on_any_route(address, run):
    customer, stranger = person(), Client()
    assert len(ROUTES) > 40
    for route in ROUTES:
        for method in ("get", "head", "post", "put", "delete", "options"):
            answer, unsigned = (
                getattr(each, method)(address(route)) for each in (customer, stranger)
            )
            assert "1042" not in answer.text, (method, route)
            if route in FOR_TOKENS:
                assert {answer.status_code, unsigned.status_code} <= {401, 405}, (method, route)
            elif route not in OPEN:
                assert answer.status_code == 403, (method, route)
                # An address that takes only a POST would answer 405 after the sign-in.
                onward = address(route) if PAGES[route][0] else PREFIX
                assert unsigned.url == f"/login/?next={onward}"
    assert (Run.objects.get().changed_at, AuditEvent.objects.count()) == (run.changed_at, 0)


@pytest.mark.parametrize(
    ("permission", "ranks"),
    [
        ("view_dashboard", {VIEWER}),
        ("operate", {VIEWER, OPERATOR}),
        ("amend_entry", {VIEWER, ADMIN}),
        ("mend", {VIEWER, "mender"}),
    ],
)
def test_each_permission_opens_just_its_own_routes(address, permission, ranks):
    client = person(permission)
    for route in set(ROUTES) - OPEN - set(FOR_TOKENS):
        for method, least in zip(("get", "post"), PAGES[route], strict=True):
            status = getattr(client, method)(address(route)).status_code
            if least == OPERATOR and "{question_id}" in route and ADMIN in ranks:
                least = ADMIN  # a question may be for either role
            if route.endswith("/mend/"):
                least = "mender"  # it has a permission of its own
            assert status == 405 if least is None else (status != 403) == (least in ranks), (
                method,
                route,
            )


def test_every_link_stays_under_the_prefix(address, run):
    control.add_note(run.pk, "ada", "Seen")
    admin, links = person("operate", "amend_entry", "mend"), set()
    for route in ROUTES:
        answer = admin.get(address(route))
        if "html" in answer["Content-Type"] and answer.status_code == 200:
            links |= set(re.findall(r'(?:href|action|hx-get|hx-post)="(/[^"]*)"', answer.text))
    assert f"{PREFIX}runs/{run.pk}/" in links
    assert [link for link in links if not link.startswith((PREFIX, "/static/checkpoints/"))] == []
    assert f'href="{PREFIX}runs/{run.pk}/"' in admin.get(f"{PREFIX}log/").text
    assert AuditEvent.objects.first().path == f"/runs/{run.pk}/"


def test_a_form_is_protected_although_the_project_has_no_middleware_for_it(run):
    operator = person("operate", enforce_csrf_checks=True)
    page = operator.get(run.get_absolute_url())
    assert page["X-Frame-Options"] == "DENY"
    assert operator.post(f"{run.get_absolute_url()}resume/").status_code == 403
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
    operator.post(f"{run.get_absolute_url()}resume/", {"csrfmiddlewaretoken": token})
    assert finish(run).state == "succeeded"


@pytest.mark.parametrize("added", [[], ["django.middleware.csrf.CsrfViewMiddleware"]])
def test_a_form_from_before_the_last_sign_in_gets_its_page_back(run, settings, added):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, *added]
    operator = person("operate", enforce_csrf_checks=True)
    resume = form_in(operator.get(run.get_absolute_url()), "Resume")
    operator.cookies[settings.CSRF_COOKIE_NAME] = "x" * 32  # A sign-in replaces it.

    page = resume.press()
    assert notices(page).endswith("before you last signed in. That press did nothing.")
    assert (address_of(page), finish(run).state) == (run.get_absolute_url(), "failed")
    form_in(page, "Resume").press()
    assert finish(run).state == "succeeded"


def test_the_projects_number_format_stays_out_of_forms(run):
    Run.objects.update(attempt=1234)
    assert 'name="attempt" value="1234"' in person("operate").get(run.get_absolute_url()).text


def test_the_api_needs_no_session_and_a_site_wide_cache_keeps_none_of_it(run):
    bearer = {"Authorization": f"Bearer {Token.issue('shop', ['read'], [], 'ada')}"}
    assert (
        Client().get(f"{PREFIX}api/runs", headers=bearer).json()["items"][0]["reason"] == "refused"
    )
    assert Client().get(f"{PREFIX}api/runs").status_code == 401
    assert Client().put(f"{PREFIX}api/runs").json()["error"] == "Method Not Allowed."
    assert f"{PREFIX}api/runs" in Client().get(f"{PREFIX}api/openapi.json").json()["paths"]
    assert Client().get(f"{PREFIX}health").json() == {"database": True, "workers": False}


def test_a_small_upload_is_copied_outside_any_request_wide_transaction():
    def note(execute, statement, *rest):
        if "runs_snapshotchunk" in statement and statement.startswith("INSERT"):
            in_a_transaction.append(connection.in_atomic_block)
        return execute(statement, *rest)

    in_a_transaction = []
    form = {"id": new_id(), "upload": SimpleUploadedFile("in.csv", b"country\nFR\n")}
    with connection.execute_wrapper(note):
        preview = person("operate").post(f"{PREFIX}start/enrichment/", form)
    assert "in.csv has 1 record." in words(preview)
    assert set(in_a_transaction) == {False}


def test_a_run_commits_with_the_shops_own_row_or_not_at_all():
    with transaction.atomic():
        order(key="undone")
        transaction.set_rollback(True)
    with transaction.atomic():
        assert order(key="kept") == order(key="kept")  # the repeat must not spoil the transaction
        User.objects.create(username="the shop's row")
    assert ([run.key for run in Run.objects.all()], User.objects.count()) == (["kept"], 1)


@pytest.mark.parametrize("setting", ["https://shop.example", "https://shop.example/back/office"])
def test_an_alert_links_under_the_prefix(run, settings, setting):
    with Webhook() as hook:
        settings.CHECKPOINTS_ALERT_URLS, settings.CHECKPOINTS_URL = [hook.address], setting
        settings.CHECKPOINTS_ALERT_SECONDS = 0
        rules.raise_alerts()
        delivery.send_next(), delivery.send_next()
    assert {message.splitlines()[1] for message in hook.messages} == {
        f"https://shop.example{PREFIX}",
        f"https://shop.example{PREFIX}runs/{run.pk}/",
    }
    assert f'href="{PREFIX}runs/{run.pk}/"' in person("view_dashboard").get(f"{PREFIX}alerts/").text


def test_pruning_leaves_the_shops_sessions():
    Session.objects.create(session_key="old", expire_date=clock.now() - timedelta(days=1))
    list(retention.pruning(1))
    assert Session.objects.exists()


def test_a_page_names_the_command_as_it_is_typed_here():
    assert "python manage.py checkpoints work" in person("view_dashboard").get(PREFIX).text
