"""A deploy, or a list that shifts, in the middle of a batch."""

from dataclasses import dataclass

import pytest

from runs.engine import Fatal
from runs.engine.batches.outputs import Export
from runs.engine.executor import execute
from runs.engine.watch import Watch
from tests.runs.engine.batches.test_ranges import numbers, plain, spread
from tests.support.inline import claim, finish, ran, resumed

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.both_databases]


def stopped_midway(code, workers):
    """`code` is what a deploy may change."""
    failing = [5]

    def work(number):
        if number in failing:
            raise Fatal("it broke")
        return plain(number)

    def night(run):
        options = {"size": 2, "workers": workers, "save": code["save"]}
        return run.shards(code["name"], range(8), work, **options).done

    run = ran(night)
    failing.clear()
    return run


@pytest.mark.parametrize("workers", [1, 3])
def test_a_save_that_is_added_midway_stops_the_run_until_the_batch_is_renamed(workers):
    code, saved = {"name": "old", "save": None}, []
    run = stopped_midway(code, workers)
    code["save"] = saved.extend

    for _ in range(2):
        assert ("began without `save`" in resumed(run).error, saved) == (True, [])

    code["name"] = "new"
    assert numbers(resumed(run)) == sorted(record for record, _ in saved) == list(range(8))


@pytest.mark.parametrize("workers", [1, 3])
def test_a_save_that_is_removed_midway_stops_the_run_until_it_is_back(workers):
    saved = []
    run = stopped_midway(code := {"name": "all", "save": saved.extend}, workers)
    code["save"] = None
    assert "began with `save`" in resumed(run).error

    code["save"] = saved.extend
    assert numbers(resumed(run)) == sorted(record for record, _ in saved) == list(range(8))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("later", "exported"),
    [(["new"], ["new"]), (["new", "old"], ["old", "new"]), ([], ["old"])],
)
def test_a_finished_batch_is_exported_unless_another_took_its_place(workers, later, exported):
    names = ["old"]

    def night(run):
        for name in names:
            run.shards(name, [name] * 2, plain, size=1, workers=workers)
        run.halt("look", "first")

    run = ran(night)
    names[:] = later

    assert resumed(run).state == "succeeded"
    assert numbers(run) == [name for name in exported for _ in range(2)]
    assert len(list(Export(run, step="old").rows())) == 2


@dataclass
class Item:
    n: int


SHAPES = {
    "dicts": lambda n: {"shop": "Lyon", "sku": n, "handle": object()},
    "dicts with no key": lambda n: {"row": n // 2, "side": n % 2},
    "tuples": lambda n: ("Lyon", n),
    "floats": float,
    "objects": Item,
}


def in_ranges(source):
    run = spread(lambda run: run.shards("all", source, lambda _: {}, size=2, workers=2).done)
    execute(claim("batch"), Watch())
    return run


@pytest.mark.parametrize("shape", SHAPES)
def test_a_list_in_another_order_fails_by_name(shape):
    run = in_ranges(source := list(map(SHAPES[shape], range(8))))
    source.reverse()
    assert "Read it in a step" in finish(run).error

    source[:] = map(SHAPES[shape], range(8))
    assert resumed(run).result == 8


@pytest.mark.parametrize("names", [("sku", "price"), ("price", "id")])
def test_a_record_whose_other_fields_change_is_the_same_record(names):
    run = in_ranges(source := [dict.fromkeys(names, n) for n in range(8)])
    for record in source:
        record.update(price=-record["price"], seen=True)
    assert finish(run).result == 8
