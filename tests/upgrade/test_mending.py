"""What a released version stored can be mended, by the admins that it had."""

from importlib import reload

import pytest
from django.contrib.auth.models import Group, Permission
from django.core.management import call_command

from runs.engine.errors import NotPossible
from runs.models import Run
from runs.operations.mend import mend
from tests.support.inline import finish
from tests.upgrade import agents
from tests.upgrade.contents import PROVIDERS
from tests.upgrade.loading import load, migrate
from tests.upgrade.test_stored import STORED

pytestmark = pytest.mark.both_databases


@pytest.mark.thorough
@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.stem)
def test_its_stopped_runs_are_mended_or_refused_by_name(database, provider, settings, stored):
    reload(agents)
    for config in settings.CHECKPOINTS_PROVIDERS.values():
        config.update(PROVIDERS)
    load(stored)
    migrate()
    runs = {run.key: run for run in Run.objects.all()}
    with pytest.raises(NotPossible, match="may have happened"):
        mend(runs["blocked"].pk, "ada", from_step="payment:blocked")
    with pytest.raises(NotPossible, match="has saved shards"):
        mend(runs["paused"].pk, "ada", from_step=runs["paused"].steps.first().name)
    mend(runs["halted"].pk, "ada", from_step=runs["halted"].steps.earliest("pk").name)
    assert finish(mend(runs["refused"].pk, "ada", input={"amount": 5})).state == "succeeded"
    paid = next(each for each in provider.effects if each["subject"] == "refused")
    assert paid["request"]["amount"] == 5
    halted = finish(runs["halted"])
    assert (halted.reason, halted.steps_done) == ("halted", runs["halted"].steps_done)


def test_the_admins_that_there_were_may_mend_and_the_operators_may_not(database):
    Permission.objects.filter(codename="mend").delete()
    admins, operators = (Group.objects.create(name=name) for name in ("admins", "operators"))
    call_command("migrate", verbosity=0)
    assert admins.permissions.filter(codename="mend").exists()
    assert not operators.permissions.filter(codename="mend").exists()
