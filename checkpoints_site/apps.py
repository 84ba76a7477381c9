from django.apps import AppConfig
from django.db.backends.signals import connection_created

from checkpoints_site.pooler import allow_for_a_pooler


class SiteConfig(AppConfig):
    name = "checkpoints_site"

    def ready(self) -> None:
        connection_created.connect(allow_for_a_pooler)
