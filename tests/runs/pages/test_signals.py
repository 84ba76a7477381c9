import pytest

from ledger.models import AuditEvent
from runs.engine import send_signal
from runs.operations import control
from tests.support.forms import Tab, signed_in
from tests.support.inline import drain, finish, ran
from tests.support.routes import as_a


@pytest.fixture
def run(database):
    return ran(lambda run: [run.wait(name, topic="shipped") for name in ("first", "second")])


@pytest.fixture
def tab(run):
    return Tab(signed_in("operator"), run.get_absolute_url())


def test_an_operator_sends_the_awaited_signal_once(run, tab):
    form = tab.form("Send signal").fill(value='{"tracking": "1Z99"}')
    form.press()
    assert "acted only once" in form.press().text

    assert list(run.signals.values_list("topic", "by")) == [("shipped", "operator")]
    assert finish(run).steps.get(name="first").checkpoints.get().value == {"tracking": "1Z99"}
    assert AuditEvent.objects.filter(what__startswith="Sent the signal").count() == 1


@pytest.mark.parametrize(
    ("typed", "field", "why"),
    [
        ({"value": "{tracking: 1}"}, "value", "That is not JSON."),
        ({"value": "[NaN]"}, "value", "which JSON can't hold"),
        ({"value": "[" * 5000}, "value", "nested too deep"),
        ({"topic": "  ", "value": "1"}, "topic", "must have 1 to 500 characters"),
    ],
)
def test_a_mistake_is_shown_at_its_field_and_what_was_typed_is_kept(run, tab, typed, field, why):
    after = tab.press("Send signal", typed)
    assert why in after.errors[field][0]
    assert (after.value("value").strip(), run.signals.count()) == (typed["value"], 0)


@pytest.mark.parametrize("was_read", [False, True])
def test_a_form_whose_signal_has_come_meanwhile_asks_before_it_sends_another(run, tab, was_read):
    send_signal(run, "shipped")
    if was_read:
        drain()
    after = tab.press("Send signal", {"value": "2"})
    assert ("Nothing was sent" in after.says, run.signals.count()) == (True, 1)
    after.press("Send signal")
    assert run.signals.latest("pk").value == 2


def test_another_topic_is_said_to_stay_unread_and_a_final_run_takes_none(run, tab):
    assert "stays unread until" in tab.press("Send signal", {"topic": "shiped "}).says
    assert run.signals.get().topic == "shiped"
    control.cancel(run.pk, "olga")
    after = tab.press("Send signal")
    assert "was cancelled, so it reads no more signals" in after.says
    assert "shiped Never read" in after.says


def test_signals_are_listed_as_text_cut_and_paged(run):
    viewer, listed = as_a("viewer"), f"/runs/{run.pk}/signals/"
    for number in range(55):
        send_signal(run, "scan", number)
    send_signal(run, "<b>big</b>", "<script>" + "x" * 900_000)
    send_signal(run, "shipped", key="evt_7")
    drain()

    page = Tab(viewer, run.get_absolute_url())
    assert "shipped Read" in page.says
    assert "56 unread" in page.says
    assert "Send signal" not in page.says
    assert not page.html.xpath("//main//script | //main//b")
    assert len(page.page.text) < 30_000
    whole = page.html.xpath("//a[normalize-space()='Download all of it']/@href")[0]
    assert len(viewer.get(whole).json()) == 900_008

    first = Tab(viewer, f"{listed}?unread")
    second = Tab(viewer, listed + first.html.xpath("//a[.='Next page']/@href")[0])
    assert [len(each.html.find_class("signal")) for each in (first, second)] == [50, 6]
