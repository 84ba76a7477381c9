"""The how-to in docs/how-to/django.md, followed in a new project with the built wheel."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psycopg
import pytest
from playwright.sync_api import expect

from tests.docs.examples import blocks
from tests.support.postgres import Postgres, free_port
from tests.support.processes import ROOT
from tests.support.waiting import until

# The shop as it was. Its names are those that the standalone site uses too.
SHOP = {
    "shop/__init__.py": "",
    "shop/migrations/__init__.py": "",
    "shop/management/commands/list.py": """
from django.core.management.base import BaseCommand

class Command(BaseCommand):
    def handle(self, **options):
        return "The shop's own list"
""",
    "shop/models.py": """
import uuid
from django.contrib.auth.models import AbstractBaseUser, BaseUserManager, PermissionsMixin
from django.db import models

class Member(AbstractBaseUser, PermissionsMixin):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    email = models.EmailField(unique=True)
    USERNAME_FIELD = "email"
    objects = BaseUserManager()

class Order(models.Model):
    cents = models.IntegerField()
""",
    "shop/templates/base.html": "<h1>Lamps</h1>{% block content %}{% endblock %}",
    "shop/templates/home.html": """{% extends "base.html" %}
{% block content %}<a href="{% url 'home' %}">{{ 1234.5 }}</a>{% endblock %}""",
    "shop/templates/registration/login.html": """{% extends "base.html" %}
{% block content %}<form method="post">{% csrf_token %}{{ form }}<button>Go</button></form>
{% endblock %}""",
    "site_of_lamps/urls.py": """
from django.contrib.auth.views import LoginView
from django.urls import include, path
from django.views.generic import TemplateView

urlpatterns = [
    path("", TemplateView.as_view(template_name="home.html"), name="home"),
    path("accounts/login/", LoginView.as_view(), name="sign-in"),
]
""",
}
SETTINGS = """
INSTALLED_APPS += ["shop"]
AUTH_USER_MODEL = "shop.Member"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
LANGUAGE_CODE, USE_THOUSAND_SEPARATOR = "de", True
DATABASES["default"] = {
    "ENGINE": "django.db.backends.postgresql", "ATOMIC_REQUESTS": True,
    "NAME": "postgres", "USER": "postgres", "HOST": "127.0.0.1", "PORT": %d,
}
DATABASES["tasks"] = {"ENGINE": "django.db.backends.sqlite3", "NAME": BASE_DIR / "never-migrated"}
Q_CLUSTER = {"name": "lamps", "timeout": 5, "sync": True, "orm": "tasks", "bulk": 10, "poll": 600}
LOGGING = {
    "version": 1,
    "handlers": {"file": {"class": "logging.FileHandler", "filename": BASE_DIR / "shop.log"}},
    "root": {"handlers": ["file"], "level": "INFO"},
}
"""
BUYING = """
from django.views.decorators.csrf import csrf_exempt
from shop.views import buy

def buy_and_fail(request):
    buy(request)
    raise RuntimeError

urlpatterns += [path("buy/", csrf_exempt(buy)), path("fail/", csrf_exempt(buy_and_fail))]
"""
PEOPLE = """
import runs
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Permission
from shop.models import Member

for name, granted in {"customer": "", "olga": "operate", "ada": "amend_entry"}.items():
    member = Member.objects.create(email=f"{name}@example.com", password=make_password("lamp"))
    member.user_permissions.set(Permission.objects.filter(codename=granted))
print(runs.__file__)
"""


class Project:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.packages = folder, stack, folder / "packages"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PYTHONPATH": str(self.packages),
        }

    def python(self, *arguments):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def manage(self, *arguments):
        return self.python("manage.py", *arguments)

    def spawn(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "manage.py", *arguments],
            cwd=self.folder,
            env=self.env,
            start_new_session=True,
        )
        self.stack.callback(process.wait)
        self.stack.callback(os.killpg, process.pid, signal.SIGKILL)

    def add(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / name).open("a") as file:
            file.write(text)

    def serve(self):
        address = f"127.0.0.1:{free_port()}"
        self.spawn("runserver", "--noreload", address)
        until(lambda: fetch(f"http://{address}/"), "the shop's server")
        return f"http://{address}"


def fetch(url, data=None):
    try:
        with build_opener(ProxyHandler({})).open(url, data, timeout=30) as answer:
            return answer.status, sorted(answer.headers.keys()), answer.read()
    except HTTPError as error:
        return error.status, [], b""
    except OSError:
        return None


@pytest.fixture
def server():
    with Postgres() as started:
        yield started


@pytest.fixture
def shop(tmp_path, server):
    with ExitStack() as stack:
        project = Project(tmp_path, stack)
        project.python("-m", "django", "startproject", "site_of_lamps", ".")
        project.add("site_of_lamps/settings.py", SETTINGS % server.port)
        for name, text in SHOP.items():
            project.add(name, text)
        project.manage("makemigrations", "shop")
        yield project


def follow_the_how_to(shop, provider):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", shop.folder],
        cwd=ROOT,
        check=True,
    )
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--target", shop.packages, *shop.folder.glob("*.whl")], check=True)
    for code in blocks("how-to/django.md", "python"):
        name = code.split()[1]
        shop.add(name if "/" in name else f"site_of_lamps/{name}", code)
    for action in ("charge", "shipment"):  # These replace the how-to's own, before anything runs.
        assert f"CHECKPOINTS_{action.upper()}_URL =" in blocks("how-to/django.md", "python")[0]
        line = f'CHECKPOINTS_{action.upper()}_URL = "{provider.url}/{action}"\n'
        shop.add("site_of_lamps/settings.py", line)
    shop.add("site_of_lamps/urls.py", BUYING)
    shop.manage("migrate")


def sign_in(browser, site, name):
    page = browser.new_context().new_page()
    page.goto(f"{site}/ops/")
    expect(page.get_by_role("heading")).to_have_text("Lamps")
    page.locator("[name=username]").fill(f"{name}@example.com")
    page.locator("[name=password]").fill("lamp")
    page.get_by_role("button", name="Go").click()
    page.wait_for_url(f"{site}/ops/")
    return page


@pytest.mark.thorough
def test_a_shop_adds_it_and_an_order_survives_a_kill_and_a_refusal(shop, server, provider, browser):
    before = fetch(f"{shop.serve()}/")
    follow_the_how_to(shop, provider)
    assert shop.manage("shell", "-v0", "-c", PEOPLE).startswith(str(shop.packages))
    site = shop.serve()
    assert fetch(f"{site}/") == before
    assert b"1.234,5" in before[2]
    assert shop.manage("list") == "The shop's own list\n"

    charged = provider.gate("charge", after=True)
    provider.fail("shipment", (402, {"refused": "no van"}))
    assert fetch(f"{site}/fail/", b"cents=100")[0] == 500
    assert fetch(f"{site}/buy/", b"cents=8420")[2] == b"Thank you. Your order is number 2."
    shop.spawn("checkpoints", "work", "--queue", "default", "--workers", "1")
    charged.wait()
    with psycopg.connect(f"postgres://postgres@127.0.0.1:{server.port}/postgres") as database:
        assert database.execute("SELECT key FROM runs_run").fetchall() == [("2",)]
        busy = "SELECT pid FROM runs_worker JOIN runs_run ON worker = runs_worker.id"
        os.kill(until(lambda: database.execute(busy).fetchone(), "its worker")[0], signal.SIGKILL)

    expect(sign_in(browser, site, "customer").get_by_role("heading")).to_have_text("403 Forbidden")
    page = sign_in(browser, site, "olga")
    expect(page.get_by_text("no van. The customer has been charged $84.20.")).to_be_visible()
    assert page.evaluate("getComputedStyle(document.body).getPropertyValue('--accent')")
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Checkout 2 Succeeded")
    expect(page.locator("#timeline")).to_contain_text("Resumed by olga@example.com")

    assert page.url.startswith(f"{site}/ops/runs/")
    admin = sign_in(browser, site, "ada")
    admin.goto(f"{site}/ops/ledger/1/")
    expect(admin.get_by_role("link", name="Refund it")).to_be_visible()
    assert (provider.done(), provider.asked()["charge"]) == (["charge", "shipment"], 2)
    assert json.loads(shop.manage("checkpoints", "show", "2", "--json"))["attempt"] == 3
    assert "Checkout 2: Its worker was killed by SIGKILL." in (shop.folder / "shop.log").read_text()
    assert not (shop.folder / ".local").exists()
