"""Every route, with every role. A route that is not in the table fails the test."""

import re

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.urls import URLResolver, get_resolver

from checkpoints_site.roles import ROLES
from ledger.models import AuditEvent
from runs.models import Token
from runs.models.tokens import VERBS
from tests.support.inline import finish, order
from tests.support.processes import Processes
from tests.support.routes import FOR_TOKENS, HTML_PAGES, PAGES, addresses, as_a


def routes(resolver, prefix=""):
    for each in resolver.url_patterns:
        route = prefix + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", str(each.pattern))
        yield from routes(each, route) if isinstance(each, URLResolver) else [route]


@pytest.fixture
def address(database, provider):
    provider.fail("reservation", 402)
    Token.issue("other", ["read"], [], "admin")
    return addresses(finish(order()), token_id=Token.objects.get().pk)


def test_every_route_is_known():
    assert set(routes(get_resolver())) == {*PAGES, *FOR_TOKENS}


@pytest.mark.parametrize(("rank", "role"), list(enumerate([None, *ROLES])))
def test_each_role_gets_just_its_own_routes(address, rank, role):
    for route, needs in PAGES.items():
        for method, least in zip(("get", "post"), needs, strict=True):
            logged = AuditEvent.objects.count()
            answer = getattr(as_a(role), method)(address(route))
            refused = answer.status_code == 403 or "/sign-in/?next" in answer.get("Location", "")
            if least is None:
                assert refused or answer.status_code in (404, 405) or route.startswith("api/"), (
                    method,
                    route,
                )
            else:
                assert refused == (rank < least), (method, route)
            assert not refused or AuditEvent.objects.count() == logged


def test_the_api_takes_only_a_token_with_the_right_verb(address):
    secrets = {verb: Token.issue(verb, [verb], [], "admin") for verb in VERBS}
    for route, needs in FOR_TOKENS.items():
        for method, needed in zip(("get", "post"), needs, strict=True):
            if needed:
                ask = getattr(as_a("admin"), method)
                assert ask(address(route)).status_code == 401
                for verb, secret in secrets.items():
                    answer = ask(address(route), headers={"Authorization": f"Bearer {secret}"})
                    assert (answer.status_code == 403) == (verb != needed), (method, route, verb)


@pytest.mark.thorough
def test_a_viewer_is_shown_no_button(address):
    for route in HTML_PAGES:
        page = as_a("viewer").get(address(route)).text.partition("<footer>")[0]
        assert set(re.findall(r"<button[^>]*>([^<]*)", page)) <= {
            "Filter",
            "Search",
            "Show",
            "Download as CSV",
            "Change password",
        }


def test_sign_in_is_throttled_and_the_link_survives_it(database, client):
    User.objects.create_user("ada", password="the right one")

    def attempt(password, **where):
        return client.post(
            "/sign-in/", {"username": "ada", "password": password, "next": "/nights/"}, **where
        )

    assert [attempt("wrong").status_code for _ in range(5)] == [200] * 4 + [429]
    refused = attempt("the right one")
    assert (refused.status_code, 'name="next" value="/nights/"' in refused.text) == (429, True)
    assert attempt("the right one", REMOTE_ADDR="127.0.0.2").url == "/nights/"


def test_an_admin_manages_people_and_it_is_logged(database):
    admin, given = (
        as_a("admin"),
        {"username": "bo", "role": "viewer", "password": "a long enough one"},
    )
    assert "too short" in admin.post("/people/", {**given, "password": "short"}).text
    admin.post("/people/", given)
    assert "already exists" in admin.post("/people/", given).text
    bo, person = Client(), User.objects.get(username="bo")
    bo.post("/sign-in/", given)
    assert bo.get("/start/").status_code == 403

    admin.post(f"/people/{person.pk}/", {"role": "operator", "is_active": "on"})
    assert bo.get("/start/").status_code == 200
    admin.post(f"/people/{person.pk}/", {"role": "operator"})
    assert bo.get("/").status_code == 302

    admin.post(f"/people/{User.objects.get(username='admin').pk}/", {"role": "viewer"})
    log = admin.get("/log/?by=admin").text
    assert all(what in log for what in ("Made bo an operator", "Ended the access of bo"))


def test_a_token_is_shown_once_stored_hashed_and_can_be_revoked(database):
    admin = as_a("admin")
    made = admin.post("/tokens/", {"name": "shop", "verbs": ["read"]})
    secret = re.search(r'id="secret">([^<]+)', made.text)[1]
    bearer = {"headers": {"Authorization": f"Bearer {secret}"}}

    assert secret not in admin.get("/tokens/").text
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            assert secret not in str(cursor.fetchall())
    assert Client().get("/api/runs", **bearer).status_code == 200
    admin.post(f"/tokens/{Token.objects.get().pk}/revoke/")
    assert Client().get("/api/runs", **bearer).status_code == 401


def test_pages_carry_a_strict_policy(client, database):
    policy = client.get("/sign-in/")["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_the_deployment_check_is_clean_behind_https(tmp_path):
    with Processes(tmp_path) as processes:
        checked = processes.run(
            "check", "--deploy", "--fail-level", "WARNING", CHECKPOINTS_URL="https://example.com"
        )
    assert checked.returncode == 0, checked.stderr
