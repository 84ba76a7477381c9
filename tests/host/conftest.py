import pytest
from django.db import connection
from django.http import HttpResponse
from django.urls import include, path

# As `startproject` writes them, with what many projects add.
MIDDLEWARE = [
    "django.middleware.cache.UpdateCacheMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.cache.FetchFromCacheMiddleware",
]
PREFIX = "/back/office/"

urlpatterns = [
    path("", lambda request: HttpResponse("The shop"), name="home"),
    path("login/", lambda request: HttpResponse("The shop's sign-in"), name="runs"),
    path(PREFIX[1:], include("runs.urls")),
    # The standalone site is still installed, and its part of each page links to these.
    *(
        path(f"{PREFIX[1:]}own/{name}/", HttpResponse, name=name)
        for name in ("people", "password", "sign-out")
    ),
]


@pytest.fixture
def host(database, settings, monkeypatch):
    """The apps in this process, as in a shop's own project."""
    settings.CHECKPOINTS_STANDALONE = False
    settings.ROOT_URLCONF, settings.LOGIN_URL = __name__, "/login/"
    settings.MIDDLEWARE = MIDDLEWARE
    settings.AUTHENTICATION_BACKENDS = ["django.contrib.auth.backends.ModelBackend"]
    settings.USE_THOUSAND_SEPARATOR, settings.NUMBER_GROUPING = True, 3
    monkeypatch.setattr("ledger.actions.unloaded", {})
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
