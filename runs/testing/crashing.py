"""Runs an agent cleanly, then with a crash at each boundary, and compares what came of it."""

import os
import re
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from typing import Any

from django.core import mail
from django.db import connection, transaction

from ledger.base import values
from ledger.models import Amendment, Entry, Finding, Installation, Movement, Send
from runs.engine.batches.outputs import Export
from runs.engine.creation import start_for
from runs.models import Checkpoint, Rate, Run, State, Step
from runs.models.states import TROUBLED
from runs.testing.providers import Providers
from runs.testing.surroundings import Answers, Signals, Surroundings
from runs.testing.trial import Trial

OUTSIDE_A_STEP = (
    "Something outside a step differs from one call of the agent to the next: the clock, a random "
    "number, a query, or a variable that a step changes. Move it into a step, and use what that "
    "returns."
)


_AUTHORS_VALUES = (Step.Kind.STEP, Step.Kind.TRANSACTION, Step.Kind.WAIT, Step.Kind.CHILDREN)


class CrashTestFailed(AssertionError):
    pass


@dataclass
class Outcome:
    trial: Trial
    result: str
    saved: dict[str, str]
    outputs: str
    effects: Counter[str]
    state: str
    # Why it did not finish, if it didn't.
    trouble: str

    @property
    def unledgered(self) -> int:
        """A step's value may rightly decide how many go through the ledger."""
        return self.effects.total() - len(self.trial.providers.done)


def crash_test(
    agent: str,
    *,
    input: dict[str, Any] | None = None,
    file: str | os.PathLike[str] | None = None,
    effects: Callable[[], Iterable[Any]] | None = None,
    reset: Callable[[], None] | None = None,
    on_crash: Callable[[], None] = lambda: None,
    max_crashes: int = 200,
    signals: Signals = (),
    answers: Answers | None = None,
    refuse: Collection[str] = (),
    state: Callable[[], Any] = lambda: None,
) -> Any:
    """Returns the agent's result, or raises CrashTestFailed with an account of the first fault."""
    __tracebackhide__ = True
    if find_spec("time_machine") is None:
        raise RuntimeError("crash_test needs an extra: pip install 'checkpoints[testing]'")
    _check_database()
    for name, given_answer in (answers or {}).items():
        if not isinstance(given_answer, bool | dict):
            raise TypeError(f"The answer to {name!r} must be True, False or a dict of values")
    pairs = list(signals.items() if isinstance(signals, Mapping) else signals)
    refused = [refuse] if isinstance(refuse, str) else refuse
    run_id = uuid.uuid4()  # the same each time, since an agent may build on it

    def outcome(crash_at: int | None, *, much_later: bool = False) -> Outcome:
        _forget_everything()
        if reset:
            reset()
        before = Counter(map(repr, effects())) if effects else Counter()
        run = start_for(
            "", agent, input=input, file=None if file is None else Path(file), id=run_id
        )
        providers = Providers(effects is not None, refused)
        surroundings = Surroundings(pairs, answers or {})
        trial = Trial(run, crash_at, providers, surroundings, much_later, on_crash)
        trial.go()
        done = Counter(map(repr, effects())) - before if effects else Counter()
        return _outcome(trial, done, repr(state()))

    clean = outcome(None)
    result, boundaries = clean.trial.run.result, clean.trial.boundaries
    if clean.trouble:
        raise CrashTestFailed(
            f"{agent} is {clean.trial.run.state} even with no crash: {clean.trouble}"
        )
    given = {*(topic for topic, _ in pairs), *(answers or ())}
    if unused := sorted(given - clean.trial.surroundings.used):
        raise CrashTestFailed(f"{agent} never waited for {', '.join(map(repr, unused))}.")
    if unused := sorted(set(refused) - clean.trial.providers.refused):
        raise CrashTestFailed(f"{agent} never sent {', '.join(map(repr, unused))} to be refused.")
    again = outcome(None)
    last = len(boundaries) - 1
    chosen = sorted({round(n * last / max(max_crashes - 1, 1)) for n in range(max_crashes)})
    for number in chosen if boundaries else ():
        crashed = outcome(number, much_later=number == last)
        if fault := next(_faults(clean, again, crashed), None):
            where = crashed.trial.boundaries[number : number + 1] or ["that it never reached"]
            raise CrashTestFailed(
                f"{agent} does not survive a crash {where[0]} "
                f"(boundary {number + 1} of {len(boundaries)}).\n{fault}"
            )
    return result


def _faults(clean: Outcome, again: Outcome, crashed: Outcome) -> Iterator[str]:
    trial = crashed.trial
    # Steps may rightly give other values in another run. Only like is compared with like.
    alike = all(clean.saved.get(name, value) == value for name, value in crashed.saved.items())
    yield from _other_paths(trial)
    for entry, made in trial.providers.done.items():
        if len(made) > 1:
            yield f"{entry} happened twice, as {' and '.join(made)}. Is call.key passed on?"
    if alike and (extra := crashed.effects - clean.effects) and again.effects == clean.effects:
        yield _twice(next(iter(extra)))
    if (
        crashed.unledgered > max(clean.unledgered, again.unledgered)
        and crashed.effects - clean.effects
    ):
        yield _twice(next(iter(crashed.effects - clean.effects)))
    if crashed.trouble:
        yield f"It ended as {trial.run.state}: {crashed.trouble}"
    if again.state == clean.state != crashed.state:
        yield (
            f"It left another state.\n  With no crash: {clean.state[:500]}\n"
            f"  After the crash: {crashed.state[:500]}\n"
            "A step may run twice. Write to your own tables in run.transaction."
        )
    if alike and crashed.effects.total() < clean.effects.total():
        yield f"This effect was lost: {next(iter(clean.effects - crashed.effects))}"
    if alike and crashed.result != clean.result:
        yield (
            f"Its result differs.\n  With no crash: {clean.result[:500]}\n"
            f"  After the crash: {crashed.result[:500]}\n{OUTSIDE_A_STEP}"
        )
    for first, *_, second in (each for each in trial.results.values() if len(set(each)) > 1):
        yield (
            f"Its result differs on replay.\n  Before the crash: {first}\n"
            f"  After the crash:  {second}\n{OUTSIDE_A_STEP}"
        )
    if again.outputs == clean.outputs != crashed.outputs:
        yield "Its batch's outputs differ. Does `work` keep anything from one record to the next?"


def _other_paths(trial: Trial) -> Iterator[str]:
    for run_id, (*earlier, last) in trial.paths.items():
        for path in earlier:
            for first, second in zip_longest(path, last[: len(path)]):
                if first != second and (second or run_id in trial.results):
                    yield (
                        f"It took another path on replay.\n  Before the crash: {first}\n"
                        f"  After the crash:  {second or 'it returned'}\n{OUTSIDE_A_STEP}"
                    )


def _trouble(trial: Trial) -> str:
    """A child that its parent took as it stood is no trouble, but a handler that failed is."""
    handlers = Run.objects.exclude(end_of=None).exclude(state=State.SUCCEEDED)
    if trial.run.state == State.SUCCEEDED and not handlers:
        return ""
    stopped = Run.objects.filter(state__in=TROUBLED).order_by("pk")
    if run := stopped.filter(pk=trial.run.pk).first() or stopped.first():
        whose = "" if run == trial.run else f"{run} is {run.state}: "
        return f"{whose}{run.error}\n{run.traceback}"
    return (
        next(_other_paths(trial), "") or trial.surroundings.lacking() or "it never came to an end."
    )


def _twice(effect: str) -> str:
    return (
        f"This effect happened once too often: {effect}\nA step may run twice, and so may the code "
        "between steps. Make changes through run.effect, and pass call.key to the provider."
    )


def _outcome(trial: Trial, effects: Counter[str], state: str) -> Outcome:
    done = trial.providers.done if trial.providers.real else {}
    names = {made: f"<{entry}>" for entry, ids in done.items() for made in ids}
    names |= {str(run_id): "<a run>" for run_id in trial.paths if run_id != trial.run.pk}

    def named(value: Any) -> Any:
        """A provider gives other IDs in another run, and a model's turn another time."""
        if isinstance(value, dict):
            return {key: named(item) for key, item in value.items() if key != "timestamp"}
        if isinstance(value, list):
            return [named(item) for item in value]
        if isinstance(value, uuid.UUID):
            return names.get(str(value), value)
        if isinstance(value, str):
            for made in filter(value.__contains__, names):
                value = re.sub(
                    rf"(?<!\w){re.escape(made)}(?!\w)", lambda found: names[found[0]], value
                )
        return value

    saved = Checkpoint.objects.filter(step__run=trial.run, step__kind__in=_AUTHORS_VALUES)
    return Outcome(
        trial,
        values.as_json(named(trial.run.result)),
        {
            each.step.name: values.as_json(named(each.value))
            for each in saved.select_related("step")
        },
        "".join(Export(trial.run).as_jsonl()),
        effects,
        state,
        _trouble(trial),
    )


def _check_database() -> None:
    if not hasattr(mail, "outbox") or connection.in_atomic_block:  # Django's test set-up adds it
        raise RuntimeError(
            "crash_test empties the tables of runs and the ledger, so it needs a test database "
            "with real commits. Mark the test with @pytest.mark.django_db(transaction=True)."
        )


def _forget_everything() -> None:
    """A new installation has new keys, so that a provider doesn't take one trial for another."""
    Run.objects.all().delete()
    Rate.objects.all().delete()
    with transaction.atomic(), connection.cursor() as cursor:
        for model in (Amendment, Finding, Send, Movement, Entry):
            cursor.execute(f"DELETE FROM {model._meta.db_table}")
    Installation.objects.update_or_create(pk=1, defaults={"identity": uuid.uuid4()})
