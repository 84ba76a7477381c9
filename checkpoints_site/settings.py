"""Django settings. To extend them, write `from checkpoints_site.settings import *` in your own."""

import os
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from checkpoints_site import environment as env
from runs import conf as _conf

_given, _site = _conf.Settings.read(), env.SiteSettings.read()

# Named one by one, so that a module which extends this one can build on them.
CHECKPOINTS_HOME = env.private_folder(_given.home)
CHECKPOINTS_AGENTS = _given.agents
CHECKPOINTS_LEASE_SECONDS = _given.lease_seconds
CHECKPOINTS_STEP_SECONDS = _given.step_seconds
CHECKPOINTS_RETRY_SECONDS = _given.retry_seconds
CHECKPOINTS_SLICE_SECONDS = _given.slice_seconds
CHECKPOINTS_DRAIN_SECONDS = _given.drain_seconds
CHECKPOINTS_WORKER_GROWTH_MB = _given.worker_growth_mb
CHECKPOINTS_FETCH_ALLOW = _given.fetch_allow
CHECKPOINTS_FILES = _given.files
CHECKPOINTS_MAX_REJECTED_PERCENT = _given.max_rejected_percent
CHECKPOINTS_URL = _given.url
CHECKPOINTS_ALERT_URLS = _given.alert_urls
CHECKPOINTS_ALERT_SECONDS = _given.alert_seconds
CHECKPOINTS_MONITOR_URL = _given.monitor_url
CHECKPOINTS_MONITOR_SECONDS = _given.monitor_seconds
CHECKPOINTS_MODEL = _given.model
CHECKPOINTS_MODEL_URL = _given.model_url
CHECKPOINTS_MODEL_KEY = _given.model_key
CHECKPOINTS_MODEL_CONTEXT = int(_given.model_context)
CHECKPOINTS_MODEL_OUTPUT = int(_given.model_output)
CHECKPOINTS_MAX_TOKENS = int(_given.max_tokens)
CHECKPOINTS_KEEP_DAYS = _given.keep_days
CHECKPOINTS_PROVIDERS = {
    action: _conf.provider(action, {}) for action in ("payment", "reservation", "notification")
}
CHECKPOINTS_PROXY = _site.proxy
# The database, the sessions and everyone who can sign in are ours, as they are not in a host's.
CHECKPOINTS_STANDALONE: bool = True
# The sandbox's address. Only `--demo` sets it.
CHECKPOINTS_SANDBOX = os.environ.get("_CHECKPOINTS_SANDBOX", "")
if CHECKPOINTS_HOME / "files" in CHECKPOINTS_FILES:
    env.private_folder(CHECKPOINTS_HOME / "files")

SECRET_KEY = _site.secret_key or env.kept_secret(CHECKPOINTS_HOME / "secret-key", 50)
DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *_site.allowed_hosts]
ALLOWED_HOSTS += [urlsplit(CHECKPOINTS_URL).hostname or ""]

_url = os.environ.get("DATABASE_URL", "").strip()
DATABASES = {"default": env.database(_url, CHECKPOINTS_HOME, prepare=not _site.no_prepare)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "checkpoints_site",
    "runs",
    "ledger",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "django_q",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "checkpoints_site.signin.SignInRequired",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "checkpoints_site.api_errors.middleware",
    "checkpoints_site.telemetry.middleware",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "checkpoints_site.urls"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "checkpoints:home"
LOGOUT_REDIRECT_URL = "sign-in"
CSRF_FAILURE_VIEW = "checkpoints_site.signin.expired"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
# By name and address together, and for a while: a stranger's guesses never lock an operator out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_CALLABLE = "checkpoints_site.signin.throttled"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{name: ["'none'"] for name in ("default-src", "base-uri", "frame-ancestors")},
        **{f"{kind}-src": ["'self'"] for kind in ("script", "style", "img", "connect")},
        "form-action": ["'self'"],
    }
}
if CHECKPOINTS_URL.startswith("https://"):
    CSRF_TRUSTED_ORIGINS = [f"https://{urlsplit(CHECKPOINTS_URL).netloc}"]
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^(health|metrics)$"]
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
# Cookies ignore ports, so the demo's must not sign anyone out of a real site on the same host.
SESSION_COOKIE_NAME = "checkpoints_demo" if CHECKPOINTS_SANDBOX else "checkpoints"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["ledger.pages.formats"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS: list[Path] = []
WHITENOISE_USE_FINDERS = True

USE_I18N = False
USE_TZ = True
TIME_ZONE = _site.time_zone.key

# Wake-ups are signed under this name. The rest is for a `qcluster` of your own: see
# runs/workers/overrides.py.
Q_CLUSTER = {
    "name": "checkpoints",
    "orm": "default",
    "poll": 0,
    "timeout": 50,
    "retry": 60,
    "scheduler": False,
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"class": "runs.logs.TextFormatter"},
        "json": {"class": "runs.logs.JsonFormatter"},
    },
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": "json" if _site.log_json else "text",
        }
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # An author's own INFO lines are wanted on a step's page. A library's may quote a key.
        **{module.partition(".")[0]: {"level": "INFO"} for module in CHECKPOINTS_AGENTS},
        "axes": {"level": "ERROR"},
        "django": {"handlers": [], "level": "ERROR"},
        "runs": {"level": "INFO"},
        "waitress.queue": {"level": "ERROR"},
    },
}
