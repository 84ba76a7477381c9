"""Batches for real workers: one that counts what it saves, and some that misbehave."""

import os
import signal
import time
from pathlib import Path

from django.contrib.auth.models import User
from django.db.models import F, Value
from django.db.models.functions import Concat

from runs.engine import Limit, agent


@agent("counts-saves")
def counts(run, folder: str):
    """Each call is written down, and waits until the test has let the night get that far."""

    def work(user):
        with Path(folder, "calls").open("a") as calls:
            calls.write(f"{user.pk}\n")
        while not Path(folder, f"past {user.pk % 100}").exists():
            time.sleep(0.02)
        return {"pk": user.pk}

    def save(pairs):
        rows = User.objects.filter(pk__in=[user.pk for user, _ in pairs])
        rows.update(last_name=Concat(F("last_name"), Value("|")))

    return run.shards("all", User.objects.all(), work, size=10, workers=4, save=save).done


@agent("bulk", queue="batch", retries=1)
def bulk(run, fault: str, workers: int, rows: bool = False):
    def work(records):
        numbers = [each.pk if rows else each for each in records]
        if 14 in numbers and fault == "hang":
            time.sleep(600)
        if 14 in numbers and fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        return [{"n": number} for number in numbers]

    def save(pairs):
        if fault == "save":
            time.sleep(600)

    source = User.objects.all() if rows else range(1, 17)
    options = {"size": 8, "per_call": 4, "timeout": 1, "workers": workers, "save": save}
    return run.shards("all", source, work, **options).done


@agent("paced", queue="batch", threaded=True)
def paced(run, folder: str):
    def work(users):
        with Path(folder, "calls").open("a") as calls:
            calls.write(f"{time.time()}\n")
        return [{"pk": user.pk} for user in users]

    def save(pairs):
        rows = User.objects.filter(pk__in=[user.pk for user, _ in pairs])
        rows.update(last_name=Concat(F("last_name"), Value("|")))

    options = {"size": 8, "per_call": 2, "workers": 8, "save": save, "limit": Limit("paced", 4)}
    return run.shards("all", User.objects.all(), work, **options).done
