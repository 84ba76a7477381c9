import pytest
from django.contrib.auth.models import Group

from runs.engine import Fatal, Limit, Reject, RetryLater, agent
from runs.engine.batches.outputs import Export
from runs.operations import control
from runs.testing import crash_test
from tests.support.inline import finish, ran, resumed

pytestmark = [pytest.mark.usefixtures("database"), pytest.mark.both_databases]


def night(work, count=25, retries=0, **options):
    options = {"size": 20, "per_call": 8} | options
    return ran(
        lambda run: run.shards("all", range(1, count + 1), work, **options).done, retries=retries
    )


def outputs(run):
    return [row["n"] for row in Export(run).rows()]


def rejects(run):
    return [(row["record_number"], row["reason"]) for row in Export(run, rejected=True).rows()]


@pytest.mark.parametrize(
    "options", [{}, {"concurrency": 3}, {"concurrency": 3, "limit": Limit("api", 500)}]
)
def test_counts_and_rejects_stay_by_record(options):
    sizes = []

    def work(numbers):
        sizes.append(len(numbers))
        if 3 in numbers:
            raise Reject("not three")
        return [Reject("unlucky") if n == 13 else {"n": n} for n in numbers]

    run = night(work, **options)
    assert outputs(run) == [n for n in range(1, 26) if n not in (3, 13)]
    assert rejects(run) == [(3, "not three"), (13, "unlucky")]
    assert sorted(sizes) == sorted([8, 4, 2, 2, 1, 1, 4, 8, 4, 5])


def test_a_call_that_fails_for_good_names_its_record_which_can_be_set_aside():
    calls = []

    def work(numbers):
        calls.append(numbers)
        if {11, 12} & set(numbers):
            raise ValueError("no such place")
        return [{"n": n} for n in numbers]

    run = night(work, retries=1)
    assert calls.count(list(range(9, 17))) == 2
    for number in (11, 12):
        assert (run.state, run.record) == ("failed", number)
        run = finish(control.set_aside(run.pk, number, "operator"))
    assert outputs(run) == [n for n in range(1, 26) if n not in (11, 12)]


@pytest.mark.parametrize(
    ("work", "said"),
    [
        (
            lambda numbers: [{"n": n} for n in numbers[1:]],
            "given 8 records, and returned a list of 7",
        ),
        (lambda numbers: {"n": numbers}, "must return a list, not dict"),
    ],
)
def test_an_answer_of_the_wrong_shape_blames_no_record_and_saves_nothing(work, said):
    run = night(work, retries=3)
    assert (run.state, run.record, run.attempt, outputs(run)) == ("failed", None, 1, [])
    assert said in run.error


def test_a_call_that_is_asked_to_wait_is_not_halved_and_keeps_the_calls_before_it():
    def work(numbers):
        if 9 in numbers:
            raise RetryLater("slow down", 60)
        return [{"n": n} for n in numbers]

    run = night(work, retries=1)
    assert (run.state, run.record, outputs(run)) == ("waiting", None, list(range(1, 9)))


def test_a_shard_is_saved_with_its_cursor_or_not_at_all():
    failing = [21]

    def save(pairs):
        Group.objects.bulk_create(Group(name=f"{record} is {row['n']}") for record, row in pairs)
        if failing and pairs[0][0] == failing[0]:
            failing.clear()
            raise Fatal("the table is locked")

    run = night(lambda ns: [Reject("no") if n == 2 else {"n": -n} for n in ns], save=save)
    assert (run.error, run.records_done) == ("its shard was not saved: the table is locked", 20)
    assert Group.objects.count() == 19
    assert resumed(run).result == 24
    assert set(Group.objects.values_list("name", flat=True)) == {
        f"{n} is {-n}" for n in range(1, 26) if n != 2
    }


def test_a_saving_batch_survives_a_crash_at_every_boundary():
    def save(pairs):
        Group.objects.bulk_create(Group(name=record) for record, _ in pairs)

    agent("saves")(lambda run: run.shards("all", list("abc"), lambda _: {}, size=2, save=save).done)
    assert (
        crash_test("saves", state=Group.objects.count, reset=lambda: Group.objects.all().delete())
        == 3
    )


def test_a_batch_that_has_saved_cannot_be_renamed_and_so_saved_again():
    names = ["after", "before"]

    def renamed(run):
        run.shards(
            names.pop(), [1], lambda _: {}, save=lambda _: Group.objects.create(name=len(names))
        )
        run.halt("look", "first")

    run = resumed(ran(renamed))
    assert (run.state, run.reason, Group.objects.count()) == ("blocked", "effect_skipped", 1)
