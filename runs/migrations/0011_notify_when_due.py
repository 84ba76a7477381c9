"""On PostgreSQL, tells the keepers whenever a run gets a time at which it is due."""

from typing import Any

from django.db import migrations

FORWARD = [
    """
    CREATE OR REPLACE FUNCTION runs_notify_due() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_notify('checkpoints_due', '');
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER runs_notify_due AFTER INSERT OR UPDATE OF due_at ON runs_run
    FOR EACH ROW WHEN (NEW.due_at IS NOT NULL) EXECUTE FUNCTION runs_notify_due()
    """,
]


def forward(apps: Any, editor: Any) -> None:
    for statement in FORWARD if editor.connection.vendor == "postgresql" else ():
        editor.execute(statement)


def backward(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute("DROP FUNCTION runs_notify_due CASCADE")


class Migration(migrations.Migration):
    dependencies = [("runs", "0010_threads")]
    operations = [migrations.RunPython(forward, backward)]
