"""What an effect gives its agent, and what its step saves of that."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Q

from ledger.actions import Action
from ledger.base import values
from runs.models import Step

# `run.try_effect` returned its refusal, or `run.undo` was called on its receipt.
REFUSED, GIVEN_UP = Step.State.REFUSED, Step.State.GIVEN_UP
LET_GO = Q(state__in=[REFUSED, GIVEN_UP])
# The step of an undo has its effect's name, after this.
UNDO_OF = "undo "


class Origin(NamedTuple):
    """The effect's call that gave a receipt."""

    attempt: object
    step_name: str
    action: Action


class _Provenance:
    """In slots, so that `vars(receipt)` holds only what can be stored."""

    __slots__ = ("movement_id", "origin")
    # The `id` of its row in the statement.
    movement_id: int | None
    origin: Origin | None


@dataclass(unsafe_hash=True)
class Receipt(_Provenance):
    # Empty for a refusal, and for an undo that is known only on an admin's word.
    confirmation_id: str
    # Another run, or an admin, had done it.
    already: bool = False
    # The provider's reason, if nothing happened.
    refused: str | None = None

    def __post_init__(self) -> None:
        self.movement_id = self.origin = None


class Saved(NamedTuple):
    """A receipt as its checkpoint holds it. One that 0.1.0 saved has only the ID."""

    confirmation_id: str = ""
    already: bool = False
    refused: str | None = None
    # Saved once `run.undo` is called. Until then, a replay reads the movement from the ledger.
    movement_id: int | None = None

    @classmethod
    def read(cls, value_json: str | None) -> "Saved":
        return cls(**values.decode(value_json)) if value_json else cls()

    @property
    def json(self) -> str:
        given: dict[str, Any] = {name: value for name, value in self._asdict().items() if value}
        return values.encode(given)

    def receipt(self, origin: Origin | None = None) -> Receipt:
        receipt = Receipt(self.confirmation_id, self.already, self.refused)
        receipt.movement_id, receipt.origin = self.movement_id, origin
        return receipt

    @property
    def is_final(self) -> bool:
        """The agent has acted on it, so a replay must return it, whatever the entry says."""
        return bool(self.refused or self.movement_id)
