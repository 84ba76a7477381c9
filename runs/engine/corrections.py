"""Checks a correction of a run's input, as its first input was checked."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ledger.base import values
from ledger.base.redaction import MASK, redact
from runs.engine.agents import Agent, find_agent
from runs.engine.creation import checked_turn, draft, stored_input
from runs.engine.errors import InvalidInput
from runs.models import Run

SHOWN_CHARACTERS = 200
_ABSENT = object()


@dataclass(frozen=True)
class Change:
    """One field, before and after. Its texts are made only when shown, since redacting is slow."""

    path: tuple[str, ...]
    old: Any
    new: Any

    @property
    def field(self) -> str:
        """Such as `address.city`."""
        return _cut(".".join(self.path))

    @property
    def before(self) -> str:
        return self._shown(self.old)

    @property
    def after(self) -> str:
        return self._shown(self.new)

    def _shown(self, value: Any) -> str:
        if value is _ABSENT:
            return "nothing"
        # Some secrets are known only by the name that they go under.
        labels = "".join(f'{name[-100:]}: "x"\n' for name in self.path)
        return MASK if redact(labels) != labels else _cut(values.as_json(value))

    def __str__(self) -> str:
        return f"{self.field} from {self.before} to {self.after}"


@dataclass(frozen=True)
class Correction:
    changes: list[Change]
    # The run's columns, as they are to be.
    columns: dict[str, Any]


def checked_correction(run: Run, given: Mapping[str, Any], without: Collection[str]) -> Correction:
    """Each field that is given replaces the stored one whole. Those `without` get their default."""
    agent = find_agent(run.agent)
    stored_input(None, given)
    parameters = agent.parameters
    # A field that a deploy has removed would fail every correction, and nobody could take it out.
    kept = {
        name: value
        for name, value in run.input.items()
        if name not in without and (parameters.takes_any or name in parameters.checkers)
    }
    input_json = stored_input(None, kept | dict(given))
    columns: dict[str, Any]
    if run.file_path and not run.snapshot_id:  # the rest is checked once a worker has read the file
        arguments = parameters.with_file(values.decode(input_json), None)
        turn, columns = checked_turn(agent, arguments) if run.turn is not None else None, {}
    else:
        after = draft(agent, run.key, input_json, run.snapshot, id=run.pk)
        turn, columns = after.turn, {"steps_total": after.steps_total}
        if _has_its_agents_title(run, agent):
            columns["title"] = after.title
    if None not in (run.turn, turn) and turn != run.turn:
        raise InvalidInput(
            f"{run} waits its turn under {run.turn!r} (one_at_a_time), which a correction can't "
            f"change to {turn!r}. Cancel this run, and start another."
        )
    return Correction(changes(run.input_json, input_json), {**columns, "input_json": input_json})


def _has_its_agents_title(run: Run, agent: Agent) -> bool:
    """A night has its schedule's, which a correction leaves alone."""
    with suppress(Exception):  # the first input may no longer fit the agent
        arguments = agent.parameters.with_file(run.input, run.snapshot)
        return run.title == agent.title_for(run.key or run.pk.hex[-6:], arguments)
    return False


def changes(before_json: str, after_json: str) -> list[Change]:
    return list(_differences((), values.decode(before_json), values.decode(after_json)))


def _differences(
    path: tuple[str, ...], before: dict[str, Any], after: dict[str, Any]
) -> Iterator[Change]:
    for name in before | after:
        old, new = before.get(name, _ABSENT), after.get(name, _ABSENT)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences((*path, name), old, new)
        elif old is _ABSENT or new is _ABSENT or not _same(old, new):
            yield Change((*path, name), old, new)


def _same(first: Any, second: Any) -> bool:
    return values.same(values.encode(first), values.encode(second))


def _cut(text: str) -> str:
    text = values.storable(redact(text, most=10_000))
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"
