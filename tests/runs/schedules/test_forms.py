"""A schedule's forms act on what they showed, and say what is wrong where it is."""

import json

import pytest
from django.core.management import CommandError, call_command

from runs.models import Night, Schedule
from runs.schedules import editing, scheduler
from tests.runs.schedules.test_scheduler import two_am
from tests.support.forms import Tab


@pytest.fixture
def schedule(at, scheduled):
    at("2020-01-01 12:00")
    return scheduled()


@pytest.fixture
def tab(schedule, operator):
    return Tab(operator, f"/nights/{schedule.pk}/edit/")


def test_each_error_stands_at_its_field(tab):
    given = json.dumps({"sources": ["https://example.com/", "ftp://b"], "depth": 1})
    refused = tab.press("Save", {"agent": "research", "input": given, "cron": "soon"})

    errors = refused.errors
    assert errors.pop("cron")
    assert errors == {
        "file": ["research doesn't take a file."],
        "input": [
            "“sources”, item 2: Must start with http:// or https:// and hold no spaces.",
            "“depth”: This is not one of its fields (question, sources).",
            "“question”: This is missing.",
        ],
    }
    assert refused.value("input").strip() == given
    assert tab.press("Save", {"file": ""}).errors == {"file": ["enrichment needs a file."]}


def test_the_command_keeps_its_own_words(schedule):
    with pytest.raises(CommandError, match=r"^enrichment needs a file \(--file\)\.$"):
        call_command("schedule", "edit", "Customers", "--file", "")
    with pytest.raises(CommandError, match=r"^Bad input for enrichment: 'a' is not one"):
        call_command("schedule", "edit", "Customers", "--input", '{"a": 1}')


@pytest.mark.both_databases
def test_a_stale_edit_is_refused_with_what_was_typed_and_can_then_be_saved(
    tab, schedule, scheduled
):
    scheduled(schedule, cron="0 4 * * *")

    refused = tab.press("Show the firings").press("Save", {"due_by": "07:00"})

    assert refused.errors["cron"] == ["It is now “0 4 * * *”."]
    assert (refused.value("due_by"), Schedule.objects.get().cron) == ("07:00", "0 4 * * *")
    assert "Saved Customers." in refused.press("Save").says
    assert Schedule.objects.get().cron == "0 2 * * *"


@pytest.mark.parametrize("button", ["Switch off", "Remove Customers"])
def test_a_stale_switch_or_removal_does_nothing(tab, schedule, scheduled, button):
    scheduled(schedule, name="Suppliers")
    assert "Suppliers has changed since that page was shown" in tab.press(button).says
    assert Schedule.objects.get().next_at


def test_a_firing_makes_no_form_stale(at, tab, operator):
    at("2020-01-02 02:00")
    saved = tab.press("Save", {"file": "other.csv"})
    assert "Saved Customers. That corrected what had not begun: 2020-01-02." in saved.says
    Tab(operator, tab.path).press("Switch off").press("Switch on")
    assert Schedule.objects.get().next_at == two_am(3)


def test_a_removed_schedule_gives_a_message_and_keeps_what_was_typed(tab, schedule, operator):
    listed = Tab(operator, "/nights/")
    editing.remove(schedule, "ada")

    for page in (
        *(tab.press(button) for button in ("Switch off", "Remove Customers")),
        *(listed.press(button) for button in ("Run 2020-01-02 now", "Skip it")),
        *(Tab(operator, path) for path in (tab.path, schedule.get_absolute_url())),
        refused := tab.press("Save", {"cron": "0 5 * * *"}),
    ):
        assert "has been removed" in page.says
    assert not Schedule.objects.exists()

    refused.press("Save")
    assert Schedule.objects.get().cron == "0 5 * * *"


@pytest.mark.parametrize(
    ("meanwhile", "account"),
    [
        ("nothing", "is no longer skipped, and fires at 02:00 UTC."),
        ("moved", "is no longer skipped, and fires at 04:00 UTC."),
        ("weekly", "but its schedule no longer fires then."),
        ("off", "but its schedule is switched off."),
        ("unskipped", "is not skipped, so nothing was changed."),
        ("passed", "stays skipped, since its time has passed."),
    ],
)
def test_dont_skip_says_what_will_come_of_it(at, schedule, scheduled, operator, meanwhile, account):
    skipped = Tab(operator, "/nights/").press("Skip it")
    {
        "nothing": lambda: None,
        "moved": lambda: scheduled(schedule, cron="0 4 * * *"),
        "weekly": lambda: scheduled(schedule, cron="0 2 * * 1"),
        "off": lambda: editing.switch(schedule.pk, "ada", on=False),
        "unskipped": lambda: scheduler.unskip(schedule.pk, two_am(2), "ada"),
        "passed": lambda: at("2020-01-02 03:00"),
    }[meanwhile]()
    assert account in skipped.press("Don't skip it").says
    assert Night.objects.exists() == (meanwhile == "passed")


@pytest.mark.parametrize("fired", [True, False])
def test_the_next_firings_leave_out_the_slots_that_are_taken(at, schedule, tab, fired):
    scheduler.skip(schedule.pk, two_am(4), "ada")
    at("2020-01-02 02:30", fire=fired)
    listed = tab.press("Show the firings", {"cron": "0 9 * * *"}).html.xpath("//ol/li/text()")
    assert [each.split()[1] for each in listed] == ["03", "05", "06", "07", "08"]
