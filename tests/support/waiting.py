import time

from runs.models import Run


def until(condition, what="a condition", seconds=30, every=0.01):
    """Returns the condition's first true value."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, (
            f"Gave up waiting for {what() if callable(what) else what}"
        )
        time.sleep(every)
    return value


def fresh(run):
    return Run.objects.get(pk=run.pk)


def reaches(run, state, seconds=30):
    def what():
        return f"{run} to be {state}; it is {fresh(run).state}: {fresh(run).error}"

    # A state that lasts can't be missed, and each look takes the processor from the workers.
    every = 0.05 if state in ("succeeded", "failed", "cancelled") else 0.01
    return until(lambda: Run.objects.filter(pk=run.pk, state=state).first(), what, seconds, every)
