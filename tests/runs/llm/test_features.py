"""Under `durable()`, each feature of pydantic-ai behaves as it does without it, or is refused."""

import inspect

import pytest
from pydantic_ai import Agent, RunContext, capabilities, output, toolsets

from tests.runs.llm.comparing import (
    differences,
    stop_after_every_step,
    with_durable,
    without_durable,
)
from tests.runs.llm.features import NO_CASE, REFUSED, SAME

pytestmark = pytest.mark.usefixtures("database")


@pytest.mark.parametrize("names", SAME, ids=lambda names: names[0])
def test_it_behaves_as_it_does_without_durable(names, monkeypatch):
    expected = without_durable(SAME[names])

    run, asked = with_durable(SAME[names])
    assert (run.error, run.attempt) == ("", 1)
    assert not (found := list(differences(expected, [run.result, asked]))), found[:3]

    stop_after_every_step(monkeypatch)
    run, asked = with_durable(SAME[names])
    assert (run.error, run.attempt) == ("", run.steps.count())
    assert not (found := list(differences(expected, [run.result, asked]))), found[:3]


@pytest.mark.parametrize("names", REFUSED, ids=lambda names: names[0])
def test_it_is_refused_by_name(names):
    case, saying = REFUSED[names]
    run, _ = with_durable(case)
    assert (run.state, run.attempt) == ("failed", 1)
    assert f"A durable agent can't use {saying}" in run.error


def test_the_table_names_all_that_the_library_has():
    base = capabilities.AbstractCapability
    exported = {name: getattr(capabilities, name, None) for name in capabilities.__all__}
    features = {
        *(name for name, it in exported.items() if inspect.isclass(it) and issubclass(it, base)),
        *vars(base),
        *vars(RunContext).keys() - RunContext.__dataclass_fields__.keys(),
        *list(inspect.signature(Agent.run).parameters)[1:],
        *toolsets.__all__,
        *output.__all__,
    }
    named = {name for names in [*SAME, *REFUSED] for name in names}
    named |= {name for names in NO_CASE.values() for name in names.split()}

    assert {name for name in features - named if not name.startswith("_")} == set()
