"""The page that corrects a run's input and redoes its steps, and the history that it leaves."""

import re
import uuid
from datetime import date
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger.actions import action
from ledger.base import clock, values
from runs.engine import Fatal, agent, start
from runs.engine.errors import OverBudget
from runs.models import Mending, Run, Step
from runs.operations import control
from runs.operations.mend import mend
from tests.runs.operations.mend.support import Bank, Script, mended
from tests.support.awkward import AWKWARD, HOSTILE
from tests.support.forms import Tab, notices
from tests.support.inline import STAGES, finish, order, ran, resumed
from tests.support.ledger_pages import words
from tests.support.mail import MailServer
from tests.support.routes import as_a
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")

PLAN, CONFIRM = "Show the plan", "Mend and resume"


@pytest.fixture
def admin():
    return as_a("admin")


def mend_tab(client, run, query=""):
    return Tab(client, f"{run.get_absolute_url()}mend/{query}")


def declined(provider):
    provider.fail("payment", (402, {"refused": "the card has expired", "final": True}))
    return finish(order(payment_method="pm_old"))


def misled(name="look up"):
    """It saved a wrong answer, and would get a right one."""
    answers = [5, -1]

    def check(number):
        if number < 0:
            raise Fatal("it is negative")

    def adds(run):
        first, second = run.step("first", lambda: 1), run.step(name, answers.pop)
        run.step("check", check, second)
        return first + second

    return ran(adds, title="Sum")


def as_a_browser(tab):
    """A browser drops the line end that begins a textarea, and sends the others as CR LF."""
    for area in tab.html.iter("textarea"):
        text = (area.text or "").replace("\r\n", "\n")  # which an older lxml leaves
        area.text = text.removeprefix("\n").replace("\n", "\r\n")
    return tab


def test_a_declined_order_is_given_another_method_and_charged_once(admin, provider):
    run = declined(provider)
    page = Tab(admin, run.get_absolute_url())
    assert "An admin can correct the run's input" in page.says
    assert page.html.xpath("//a[@class='button main']")[0].text == "Correct the input…"

    plan = mend_tab(admin, run).press(PLAN, {"input-payment_method": "pm_new"})
    assert 'payment_method Before "pm_old" After "pm_new"' in plan.says
    unexplained = plan.press(CONFIRM, {"why": " "})
    assert (list(unexplained.errors), Mending.objects.count()) == (["why"], 0)
    form = unexplained.form(CONFIRM).fill(why="She sent another card.")
    assert notices(form.press()) == "Mended, and resumed."
    assert "acted only once" in notices(form.press())

    assert (finish(run).state, provider.done()) == ("succeeded", STAGES)
    assert provider.effects[0]["request"]["payment_method"] == "pm_new"
    history = Tab(as_a("viewer"), run.get_absolute_url())
    assert "admin corrected the input. 1 step was set aside. Why: She sent" in history.says
    assert "Mended and resumed by admin" in history.says
    whole = Tab(history.client, history.html.xpath("//*[@id='mendings']//a/@href")[0]).html
    assert '"pm_old"' in whole.get_element_by_id("input-before").text_content()
    assert '"LAMP-1"' in whole.get_element_by_id("input-after").text_content()


@pytest.mark.both_databases
def test_a_refusal_that_was_set_aside_shows_until_the_run_asks_again(admin, provider):
    run = declined(provider)
    mend(run.pk, "admin", input={"payment_method": "pm_new"})

    for path in (run.get_absolute_url(), "/"):
        page = Tab(admin, path).says
        assert "Payment Refused earlier" in page
        assert (page.count("Refused earlier"), page.count("Not begun")) == (1, 2)

    assert finish(run).state == "succeeded"
    assert "Refused earlier" not in Tab(admin, run.get_absolute_url()).says


def test_a_paid_order_whose_address_was_refused_is_notified_and_not_charged_again(
    admin, provider, settings
):
    with MailServer() as mail:
        settings.CHECKPOINTS_PROVIDERS["notification"] |= {
            "url": f"smtp://{mail.address}",
            "from": "shop@example.com",
        }
        mail.faults["RCPT"] = "550 No such mailbox"
        run = finish(order(email="custmer@example.com"))
        assert (run.reason, mail.recipients) == ("refused", [])
        plan = mend_tab(admin, run).press(PLAN, {"input-email": "customer@example.com"})
        assert "($84.20) has happened" in plan.says
        plan.press(CONFIRM, {"why": "A typo."})

        assert (finish(run).state, mail.recipients) == ("succeeded", ["customer@example.com"])
    assert provider.asked() == {"payment": 1, "reservation": 1}


@pytest.mark.parametrize("typed", [{"input-amount": "1"}, {"input-order_id": "1043"}])
def test_a_correction_of_what_was_paid_blocks_and_charges_nothing(admin, provider, typed):
    provider.fail("reservation", 402)
    run = finish(order())
    mend_tab(admin, run).press(PLAN, typed).press(CONFIRM, {"why": "A slip."})
    assert (finish(run).state, provider.done()) == ("blocked", ["payment"])
    blocked, ((field, wrong),) = Tab(admin, run.get_absolute_url()), typed.items()
    since = blocked.html.get_element_by_id("corrected-since").text_content()
    change = rf'{field.removeprefix("input-")} from \S+ to "?{wrong}"?\.'
    assert re.search(change, since)
    assert re.search(change, mend_tab(admin, run).says)
    assert ("A release undoes nothing" in since) == (field == "input-order_id")
    assert blocked.html.xpath("//a[@class='button main']/text()") == ["Correct it back…"]
    assert "/mend/" not in as_a("operator").get(run.get_absolute_url()).text

    back = {"input-amount": "8420", "input-order_id": "1042"}
    mend_tab(admin, run).press(PLAN, back).press(CONFIRM, {"why": "As it was."})
    assert (finish(run).state, provider.done()) == ("succeeded", STAGES)
    last = Tab(admin, f"{run.get_absolute_url()}thread/?mending={run.mendings.last().pk}")
    assert "The mending before" in last.says


def test_a_block_is_not_laid_to_a_correction_from_before_its_step(admin):
    bank, price = Bank(), [1]
    run = Script(lambda run, amount: amount > 1 and bank.pay(run, price[0]), fails=2).run()
    run = mended(run, amount=2)
    price[0] = 5
    assert resumed(run).reason == "request_changed"
    assert "has been corrected since" not in Tab(admin, run.get_absolute_url()).says


def test_a_decimal_keeps_every_digit_in_the_start_form(admin):
    @agent("mend-prices")
    def prices(run, price: Decimal, tip: Decimal | None = None):
        return [str(price), str(tip)]

    typed = {"input-price": "12345678901234567.10", "input-tip": "1.50"}
    Tab(admin, "/start/mend-prices/").press("Start", typed)
    assert finish(Run.objects.get()).result == list(typed.values())


def test_a_redo_keeps_what_it_set_aside_and_all_text_stays_text(admin):
    run = misled(HOSTILE)
    wrong = run.steps.get(name=HOSTILE)
    step_page = f"{run.get_absolute_url()}steps/{wrong.pk}/"
    link = Tab(admin, step_page).html.xpath("//a[.='Redo from this step…']/@href")[0]
    plan = Tab(admin, link)
    assert "Kept Saved steps are not done again: 'first'" in plan.says
    plan.press(CONFIRM, {"why": HOSTILE})
    assert finish(run).result == 6

    mending = f"{run.get_absolute_url()}thread/?mending={run.mendings.get().pk}"
    pages = [Tab(admin, each) for each in (run.get_absolute_url(), step_page, mending)]
    for page in (plan, *pages):
        assert "<script>alert" not in page.page.text
        assert HOSTILE in page.html.text_content()
    assert "not repeated" not in pages[0].says
    assert "Set aside by admin" in pages[1].says
    assert "Redo from this step" not in pages[1].says
    assert pages[2].html.xpath("//*[@id='set-aside']//a/@href")[0] == step_page
    other = misled().get_absolute_url()
    for which in (run.mendings.get().pk, "x", "9" * 30, ""):
        assert admin.get(f"{other}thread/?mending={which}").status_code == 404


def test_a_redo_across_a_payment_is_refused_even_if_it_is_confirmed(admin, provider):
    provider.fail("reservation", 402)
    run = finish(order())
    page = mend_tab(admin, run).press(PLAN, {"step": run.steps.order_by("pk")[0].pk})
    assert "($84.20) has happened, as id-1." in page.says
    assert CONFIRM not in page.says
    forced = page.form(PLAN).fill(review=None, confirm="", why="Anyway.").press()
    assert (forced.status_code, Mending.objects.count(), fresh(run).state) == (409, 0, "failed")


def test_the_plan_names_an_effect_that_it_redoes_from(admin, provider):
    provider.fail("reservation", 402)
    run = finish(order())
    plan = mend_tab(admin, run, f"?step={run.steps.order_by('pk').last().pk}")
    assert "What will happen Redo from reservation:1042 Kept" in plan.says


def test_a_refused_redo_leads_to_the_first_step_that_can_be_redone(admin):
    bank = Bank()

    def pays(run, amount):
        bank.pay(run, amount)
        run.step("after", lambda: None)

    run = Script(pays).run()
    page = mend_tab(admin, run, f"?step={run.steps.get(name='first').pk}")
    assert "have an admin undo it. It is then sent anew only if they record" in page.says
    plan = mend_tab(admin, run, page.html.get_element_by_id("later").get("href"))
    plan.press(CONFIRM, {"why": "Wrong."})
    assert (finish(run).state, run.mendings.get().from_step) == ("succeeded", "after")
    assert bank.charged == [1]


def test_a_refused_redo_offers_no_undo_or_later_step_that_is_not_there(admin):
    @action("mend-stamp")
    def stamp(call):
        return "stamp-1"

    def stamps(run):
        run.effect(stamp, "7")
        raise Fatal("no")

    run = ran(stamps)
    page = mend_tab(admin, run, f"?step={run.steps.get().pk}")
    assert "take it back at its provider, and record that it was reversed" in page.says
    assert not page.html.xpath("//*[@id='later']")


def test_fields_that_are_left_alone_do_not_change(admin):
    run = finish(start("mend-awkward", input=AWKWARD))
    page = mend_tab(admin, run)
    assert "can't hold huge" in page.says
    nested = page.value("input-nested").replace('"n": 1', '"n": 2')
    typed = {"nested": nested, "urgent": "", "price": "1.20", "absent": "8", "letter": "a\r\nb "}
    plan = as_a_browser(page).press(PLAN, {f"input-{name}": typed[name] for name in typed})
    as_a_browser(plan).press(CONFIRM, {"why": "It was wrong."})
    wanted = AWKWARD | {"price": "1.20", "absent": 8, "letter": "a\nb "}
    wanted["nested"] = AWKWARD["nested"] | {"parts": [{"on": date(2026, 1, 2), "n": 2}]}
    del wanted["urgent"]
    assert values.same(fresh(run).input_json, values.encode(wanted))


@pytest.mark.parametrize(
    ("typed", "field", "said"),
    [
        ({"input-amount": "-1"}, "input-amount", "greater than 0"),
        ({"input-email": ""}, "input-email", "missing"),
        ({"input-items": "[{"}, "input-items", "as JSON"),
        ({"input-items": "NaN"}, "input-items", "nan"),
        ({"input-items": "[" * 500 + "]" * 500}, "input-items", "nested"),
        ({"input-items": '[{"sku": "A"}]'}, "input-items", "Item 1, “quantity”"),
        ({"step_name": "paymnt"}, "step_name", "no step named 'paymnt'"),
        ({"step": "999999"}, "step", "not one of this run's steps"),
        ({"step": "9" * 30}, "step", "less than"),
        ({}, "", "Correct a field"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_bad_input_is_refused_at_its_field_and_kept(admin, provider, typed, field, said):
    run = declined(provider)
    page = mend_tab(admin, run).press(PLAN, typed | {"why": "Typed."})
    assert (page.page.status_code, list(page.errors)) == (400, [field])
    assert said in page.errors[field][0]
    kept = {name: (page.value(name) or "").strip() for name in [*typed, "why"] if name != "step"}
    assert kept.items() <= (typed | {"why": "Typed."}).items()
    assert CONFIRM not in page.says


def test_what_is_changed_after_the_plan_was_shown_is_shown_before_it_is_done(admin, provider):
    run = declined(provider)
    plan = mend_tab(admin, run).press(PLAN, {"input-payment_method": "pm_new"})
    again = plan.press(CONFIRM, {"why": "Typed.", "input-amount": "1"})
    assert (again.page.status_code, Mending.objects.count()) == (409, 0)
    assert "The plan has changed" in again.says
    assert "amount Before 8420 After 1" in again.says
    again.press(PLAN, {"input-amount": "8420"}).press(CONFIRM)
    assert (fresh(run).input["amount"], run.mendings.get().why) == (8420, "Typed.")


def test_an_old_tab_keeps_what_was_typed_and_undoes_no_other_correction(admin, provider):
    run = declined(provider)
    old = mend_tab(admin, run).press(PLAN, {"input-email": "new@example.com"})
    provider.fail("payment", 402)
    mend(run.pk, "grace", input={"payment_method": "pm_new"})
    queued = old.press(CONFIRM, {"why": "Typed."})
    assert "mended since, by grace" in queued.says
    assert (queued.value("input-email"), CONFIRM in queued.says) == ("new@example.com", False)

    finish(run)
    page = old.press(CONFIRM, {"why": "Typed."})
    assert (page.page.status_code, run.mendings.count()) == (409, 1)
    page.press(CONFIRM)
    assert [fresh(run).input[name] for name in ("email", "payment_method")] == [
        "new@example.com",
        "pm_new",
    ]


@pytest.mark.parametrize(
    ("move", "said"),
    [(resumed, "tried again since"), (lambda run: control.cancel(run.pk, "ada"), "was cancelled")],
)
def test_a_run_that_has_moved_on_is_not_mended(admin, move, said):
    run = misled()
    plan = mend_tab(admin, run, f"?step={run.steps.get(name='look up').pk}")
    move(run)
    page = plan.press(CONFIRM, {"why": "Typed."})
    assert page.says.count(said) == 1
    assert (page.value("why").strip(), Mending.objects.count()) == ("Typed.", 0)
    assert (PLAN in page.says) != fresh(run).is_final


def test_a_press_that_mends_nothing_leaves_a_parents_children_paused(admin):
    @agent("mend-napper")
    def napper(run):
        run.sleep("nap", 3600)

    def parent(run):
        run.children("naps", "mend-napper", [{}])

    run = control.pause(ran(parent).pk, "ada")
    form = (
        mend_tab(admin, run).form(PLAN).fill(review=None, confirm="", step_name="naps", why="So.")
    )
    assert "has started children" in words(form.press())
    assert set(Run.objects.values_list("state", flat=True)) == {"paused"}


@pytest.mark.thorough
def test_the_picker_copes_with_10000_steps(admin):
    run = misled()
    with CaptureQueriesContext(connection) as few:
        mend_tab(admin, run)
    queries, now = len(few), clock.now()
    Step.objects.bulk_create(
        Step(run=run, name=f"page {n}", kind="step", state="failed", started_at=now)
        for n in range(10_000)
    )
    with CaptureQueriesContext(connection) as many:
        page = mend_tab(admin, run)
    assert (len(many), len(page.html.xpath("//option"))) == (queries, 101)
    early = mend_tab(admin, run, f"?step={run.steps.get(name='first').pk}")
    assert early.html.xpath("//option[@selected]")[0].text == "first"
    page.press(PLAN, {"step_name": "look up"}).press(CONFIRM, {"why": "Wrong."})
    assert (finish(run).result, run.mendings.get().steps.count()) == (6, 10_002)


def test_an_operator_is_told_who_can_and_may_not(provider):
    run, operator = declined(provider), as_a("operator")
    page = operator.get(run.get_absolute_url())
    assert "ask an admin" in words(page)
    assert "/mend/" not in page.text + operator.get("/").text
    address = f"{run.get_absolute_url()}mend/"
    assert {operator.get(address).status_code, operator.post(address).status_code} == {403}


def test_the_page_says_what_cannot_be_corrected(admin):
    def writes(run, note: str = ""):
        run.transaction("mark paid", lambda: None)
        raise Fatal("no")

    run = ran(writes)
    assert "can't be corrected. The step 'mark paid' has" in mend_tab(admin, run).says
    Run.objects.filter(pk=run.pk).update(agent="gone")
    assert "This server can't correct its input" in mend_tab(admin, run).says
    control.cancel(run.pk, "ada")
    assert "which is final" in mend_tab(admin, run).says
    assert admin.get(f"/runs/{uuid.uuid4()}/mend/").status_code == 404


def test_resume_does_not_claim_to_help_a_run_that_is_over_its_budget(admin):
    def ask():
        raise OverBudget("its tokens are spent")

    run = ran(lambda run: run.step("ask", ask))
    assert run.reason == "over_budget"
    for address in ("/", run.get_absolute_url()):
        page = Tab(admin, address)
        assert "Resume alone won't help" in page.says
        assert "Tries ask again" not in page.says
        assert not page.html.xpath("//button[.='Resume']")


def test_a_run_that_was_never_mended_has_no_steps_searched_for_those_set_aside(admin, provider):
    run = finish(order())
    with CaptureQueriesContext(connection) as queries:
        assert admin.get(run.get_absolute_url()).status_code == 200
    assert not [each for each in queries if 'INNER JOIN "runs_mending"' in each["sql"]]
