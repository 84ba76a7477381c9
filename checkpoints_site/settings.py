"""Django settings. To extend them, write `from checkpoints_site.settings import *` in your own."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from checkpoints_site import environment as env

CHECKPOINTS_HOME = env.home()
CHECKPOINTS_AGENTS = env.names("CHECKPOINTS_AGENTS")
CHECKPOINTS_LEASE_SECONDS = env.seconds("CHECKPOINTS_LEASE_SECONDS", 10, least=0.5)
CHECKPOINTS_STEP_SECONDS = env.seconds("CHECKPOINTS_STEP_SECONDS", 300, least=0.1)
CHECKPOINTS_RETRY_SECONDS = env.seconds("CHECKPOINTS_RETRY_SECONDS", 1)
CHECKPOINTS_SLICE_SECONDS = env.seconds("CHECKPOINTS_SLICE_SECONDS", 5)
CHECKPOINTS_DRAIN_SECONDS = env.seconds("CHECKPOINTS_DRAIN_SECONDS", 35)
CHECKPOINTS_FETCH_ALLOW = env.names("CHECKPOINTS_FETCH_ALLOW")
CHECKPOINTS_FILES = [
    Path(name).expanduser().absolute() for name in env.names("CHECKPOINTS_FILES")
] or [env.private_folder(CHECKPOINTS_HOME / "files")]
CHECKPOINTS_MAX_REJECTED_PERCENT = env.number("CHECKPOINTS_MAX_REJECTED_PERCENT", 50, 0, 100)
CHECKPOINTS_URL = env.web_address("CHECKPOINTS_URL").rstrip("/") or "http://127.0.0.1:8000"
# Split at spaces, since an address may hold commas.
CHECKPOINTS_ALERT_URLS = [url.rstrip(",") for url in env.text("CHECKPOINTS_ALERT_URLS").split()]
CHECKPOINTS_ALERT_SECONDS = env.seconds("CHECKPOINTS_ALERT_SECONDS", 20)
CHECKPOINTS_MONITOR_URL = env.web_address("CHECKPOINTS_MONITOR_URL")
CHECKPOINTS_MONITOR_SECONDS = env.seconds("CHECKPOINTS_MONITOR_SECONDS", 60, least=0.1)
CHECKPOINTS_MODEL = env.text("CHECKPOINTS_MODEL")
CHECKPOINTS_MODEL_URL = env.web_address("CHECKPOINTS_MODEL_URL")
CHECKPOINTS_MODEL_KEY = env.text("CHECKPOINTS_MODEL_KEY")
CHECKPOINTS_MODEL_CONTEXT = int(env.number("CHECKPOINTS_MODEL_CONTEXT", 16_000, 2000, 1e7))
CHECKPOINTS_MAX_TOKENS = int(env.number("CHECKPOINTS_MAX_TOKENS", 200_000_000, 1, 1e15))
CHECKPOINTS_KEEP_DAYS = env.number("CHECKPOINTS_KEEP_DAYS", 90, 0, 36_500)
CHECKPOINTS_PROVIDERS = {
    action: env.provider(action) for action in ("payment", "reservation", "notification")
}
# The sandbox's address. Only `--demo` sets it.
CHECKPOINTS_SANDBOX = env.text("_CHECKPOINTS_SANDBOX")

SECRET_KEY = env.text("CHECKPOINTS_SECRET_KEY") or env.kept_secret(
    CHECKPOINTS_HOME / "secret-key", 50
)
DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.names("CHECKPOINTS_ALLOWED_HOSTS")]
ALLOWED_HOSTS += [urlsplit(CHECKPOINTS_URL).hostname or ""]
CHECKPOINTS_PROXY = env.text("CHECKPOINTS_PROXY") or "127.0.0.1"

DATABASES = {"default": env.database(env.text("DATABASE_URL"), CHECKPOINTS_HOME)}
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
    "runs.api.errors.as_json",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "checkpoints_site.urls"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "sign-in"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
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

# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_package = Path(__file__).resolve().parent
_assets = _package if (_package / "templates").is_dir() else _package.parent

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["ledger.pages.formats"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "ledger.pages.editing.hold_context",
                "checkpoints_site.sandbox.pages.demo_context",
            ],
        },
    }
]

# Always on disk, where the record reader can go through it twice.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.TemporaryFileUploadHandler"]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True

USE_I18N = False
USE_TZ = True
TIME_ZONE = env.time_zone("CHECKPOINTS_TIME_ZONE")

# Wake-ups are acknowledged as they are taken, so `timeout` and `retry` only satisfy django-q2's
# own check. Deadlines are the supervisor's.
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
            "formatter": "json" if env.flag("CHECKPOINTS_LOG_JSON") else "text",
        }
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "apprise": {"propagate": False},  # what it says is stored with the alert, redacted
        "axes": {"level": "ERROR"},
        "django": {"handlers": [], "level": "ERROR"},
        "runs": {"level": "INFO"},
        "waitress.queue": {"level": "ERROR"},
    },
}
