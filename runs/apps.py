import sys
import warnings
from importlib import import_module

from django.apps import AppConfig, apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from runs import conf

if not hasattr(settings, "Q_CLUSTER"):
    # django-q2 warns of its own default timeouts as it loads. They don't apply to our workers.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        import_module("django_q.conf")


class RunsConfig(AppConfig):
    name = "runs"
    default_auto_field = "django.db.models.BigAutoField"

    def import_models(self) -> None:
        if missing := [name for name in ("ledger", "django_q") if not apps.is_installed(name)]:
            # No check can run without their models. Django stops here, so this is its last line.
            sys.tracebacklimit = 0
            names = " and ".join(f'"{name}"' for name in missing)
            raise ImproperlyConfigured(f"Checkpoints can't load. Add {names} to INSTALLED_APPS.")
        conf.complete_settings()  # before any app's `ready` can need them
        super().import_models()

    def ready(self) -> None:
        import_module("runs.checks")
        amended = import_module("ledger.amendments").amended
        amended.connect(import_module("runs.operations.control").settle_undo_runs)
