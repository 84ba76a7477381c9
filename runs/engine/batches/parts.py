"""Where a batch's shards are stored: under its own step, or under a step of each of its ranges."""

from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce

from runs.models import Range, Rejection, Run, Step

# More records than any source has.
_FAR = 10**12


def parts_of(batch: Step) -> list[Step]:
    """The steps that hold its outputs and rejects, in source order."""
    of_ranges = Step.objects.filter(run__range__batch=batch).order_by("run__range__number")
    return list(of_ranges) or [batch]


def rejections_in(run_id: UUID, name: str | None = None) -> QuerySet[Rejection]:
    """Those of the run's batch of that name, or of all its batches."""
    steps = Step.objects.filter(run__in=Run.objects.filter(Q(pk=run_id) | Q(range_of=run_id)))
    return Rejection.objects.filter(step__in=steps if name is None else steps.filter(name=name))


def with_places(rejections: QuerySet[Rejection]) -> QuerySet[Rejection]:
    """A `place` ascends in source order, even while two ranges have used one number."""
    return rejections.annotate(place=Coalesce("step__run__range__number", 0) * _FAR + F("number"))


def renumber(batch: Step) -> None:
    """Rows that came and went have shifted the later ranges. It is for a batch that has ended."""
    before = 0
    for each in batch.ranges.annotate(total=F("run__records_total")).order_by("number"):
        if shift := before - each.before:
            rejections = Rejection.objects.filter(step__run=each.pk)
            # By way of the negatives, so that no two have one number meanwhile.
            rejections.update(number=-F("number") - shift)
            rejections.update(number=-F("number"))
            Range.objects.filter(pk=each.pk).update(before=before)
        before += each.total
