"""Makes the flush that follows each test cheap, and leaves the same rows as Django's own."""

from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.management import create_contenttypes
from django.contrib.contenttypes.models import ContentType
from django.core.management.commands import flush
from django.core.management.sql import emit_post_migrate_signal
from django.db import connection
from django.db.models.signals import post_migrate

SLOW_RECEIVERS = {
    create_permissions: "django.contrib.auth.management.create_permissions",
    create_contenttypes: None,
}


def make_cheap(monkeypatch):
    """Call it on a newly migrated database, whose content types and permissions it remembers."""
    remembered = {model: list(model.objects.all()) for model in (ContentType, Permission)}

    def refill(*arguments):
        # Django would work them out again with hundreds of queries.
        for model, rows in remembered.items():
            model.objects.bulk_create(rows)
        ContentType.objects.clear_cache()
        for receiver, name in SLOW_RECEIVERS.items():
            post_migrate.disconnect(receiver, dispatch_uid=name)
        try:
            emit_post_migrate_signal(*arguments)
        finally:
            for receiver, name in SLOW_RECEIVERS.items():
                post_migrate.connect(receiver, dispatch_uid=name)

    def delete_all(self, style, tables, **_):
        # TRUNCATE makes new files for every table and index, which is far slower.
        return [f"DELETE FROM {table}" for table in tables]

    monkeypatch.setattr(flush, "emit_post_migrate_signal", refill)
    if connection.vendor == "postgresql":
        monkeypatch.setattr(type(connection.ops), "sql_flush", delete_all)
