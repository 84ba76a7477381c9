from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0004_reasons_of_old_runs")]

    operations = [
        migrations.AlterModelOptions(
            "Run",
            {
                "default_permissions": (),
                "permissions": [
                    ("view_dashboard", "Can see runs, nights and the ledger"),
                    ("operate", "Can start, resume, pause and cancel runs"),
                ],
            },
        )
    ]
