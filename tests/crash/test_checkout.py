"""An order that asks, pays, branches, waits and sleeps, crashed and killed at each boundary."""

from itertools import count

import pytest

from runs.engine import send_signal, start
from runs.models import Event, Run
from runs.operations import answers, control
from runs.testing import crash_test
from tests.support import shop
from tests.support.provider import Handler
from tests.support.waiting import fresh, until

pytestmark = pytest.mark.both_databases
in_both_branches = pytest.mark.parametrize("branch", ["sold", "refunded"])
EFFECTS = {"sold": ["payment", "reservation"], "refunded": ["payment", "payment/undo"]}
NEWS = {"sold": list(shop.NEWS), "refunded": []}
LAST = "after the end (shop-ended, attempt 1)"
# The intent is committed and nothing is sent. A refusal of the resend says nothing of a first send,
# so the run blocks. At its Resume, the lookup settles it.
DOUBTFUL = {"sold": (), "refunded": "before sending reservation"}
# Where a mistake would cost the most. `make test` kills at these alone.
SAMPLE = {
    "sold": ("after writing the checkpoint of shipped", "after committing mark"),
    "refunded": ("after sending payment/undo", "after marking the order"),
}


class SoldOut(Handler):
    """It refuses every reservation, and says so again when it is asked about that key."""

    def serve(self, name, act):
        refusal, refused = (402, {"refused": "sold out"}), self.server.keys("reservation")
        if name == "reservation" or self.path.rpartition("/")[2] in refused:
            self.server.fail(name, refusal)
        super().serve(name, act)


@pytest.fixture(autouse=True)
def the_shop(database, provider, settings, branch):
    for action in ("payment", "reservation"):
        settings.CHECKPOINTS_PROVIDERS[action] |= {"lookup": True, "undo": True}
    if branch == "refunded":
        provider.RequestHandlerClass = SoldOut
    shop.create_tables()
    yield
    shop.drop_tables()


@in_both_branches
@pytest.mark.parametrize("crashes", [4, pytest.param(200, marks=pytest.mark.thorough)])
@pytest.mark.thorough
def test_it_passes_the_crash_test(provider, branch, crashes):
    trials = []

    def tables():
        orders = list(shop.Order.objects.values_list("state", "marks"))
        ends = sorted(line.what.split()[-1] for line in shop.Line.objects.all())
        blocks = Event.objects.filter(kind="blocked").count()  # see DOUBTFUL
        assert ends == ["blocked"] * blocks + ["succeeded"]
        trials.append((orders, provider.done()))
        return trials[-1]

    def reset():
        shop.Order.objects.all().delete()
        shop.Line.objects.all().delete()
        provider.effects.clear()

    result = crash_test(
        "shop-checkout",
        input={"order_id": "1042", "amount": 8420, "rest": 30 * 86_400, "news_within": 86_400},
        answers={"approve": True},
        signals=[("parcel", name) for name in NEWS[branch]],
        effects=provider.done,
        state=tables,
        reset=reset,
        max_crashes=crashes,
    )

    assert result == {"state": branch, "by": "test", "news": NEWS[branch]}
    assert len(trials) >= 2 + min(crashes, 15)
    assert trials == [([(branch, 1)], EFFECTS[branch])] * len(trials)


@in_both_branches
@pytest.mark.parametrize("where", ["sample", pytest.param("all", marks=pytest.mark.thorough)])
def test_it_survives_sigkill(processes, provider, tmp_path, branch, where):
    numbers = count(1000)
    processes.work(
        CHECKPOINTS_AGENTS="tests.crash.killed_shop",
        CHECKPOINTS_PAYMENT_UNDO="1",
        CHECKPOINTS_PAYMENT_LOOKUP="1",
        CHECKPOINTS_RESERVATION_LOOKUP="1",
        SHOP_TRAILS=str(tmp_path),
    )

    def order(at):
        """Gives the boundaries that it passed."""
        order_id = str(next(numbers))
        (trail := tmp_path / f"{order_id}.trail").write_text(f"{at}\n")
        provider.effects.clear()
        run = start("shop-checkout", input={"order_id": order_id, "amount": 8420, "rest": 0.05})

        until(lambda: play_the_world(run), lambda: f"{at}: {fresh(run).error}", every=0.02)
        until(lambda: ("SIGKILL" if at else LAST) in trail.read_text(), at)

        assert fresh(run).result == {"state": branch, "by": "ada", "news": NEWS[branch]}, at
        assert provider.done() == EFFECTS[branch], at
        assert {each["request"].get("amount", 8420) for each in provider.effects} == {8420}, at
        assert provider.undone() == [provider.ids()["payment"]] * (branch == "refunded"), at
        assert shop.Order.objects.values_list("state", "marks").get(pk=order_id) == (branch, 1), at
        ends = ["blocked"] * at.startswith(DOUBTFUL[branch]) + ["succeeded"]
        written = sorted(line.what for line in shop.Line.objects.filter(about=run.pk))
        assert written == [f"end {number}: {end}" for number, end in enumerate(ends, 1)], at
        return trail.read_text().splitlines()[1:]

    boundaries = order(at="")
    sample = [at for at in boundaries if at.startswith(SAMPLE[branch])]
    assert len(sample) == len(SAMPLE[branch])
    for at in sample if where == "sample" else boundaries:
        order(at)


def play_the_world(run):
    """Gives the run what it is parked for. True once it and its handlers have succeeded."""
    run = fresh(run)
    if run.reason == "question":
        answers.answer(run.pk, "approve", "ada", approved=True)
    if run.reason == "signal":
        send_signal(run, "parcel", run.step_name, key=run.step_name)
    if run.reason == "resend_refused":
        control.resume(run.pk, "ada")
    return not Run.objects.exclude(state="succeeded").exists()
