from django.apps import AppConfig

from runs import conf


class RunsConfig(AppConfig):
    name = "runs"
    default_auto_field = "django.db.models.BigAutoField"

    def import_models(self) -> None:
        conf.complete_settings()  # before any app's `ready` can need them
        super().import_models()
