"""Where a batch's shards are stored."""

from runs.models import Step


def parts_of(batch: Step) -> list[Step]:
    """The steps that hold its outputs and rejects, in source order."""
    return [batch]
