from argparse import ArgumentParser
from collections import Counter
from typing import Any

from django.core.management.base import CommandError

from ledger import holds
from ledger.base.reasons import Reason
from ledger.pages.filters import SearchForm
from ledger.reconciliation import compare_all
from runs.engine.agents import all_agents
from runs.engine.waits.conditions import done_waiting
from runs.management import base
from runs.models import Run, State
from runs.models.states import STOPPED
from runs.status.motion import ACTIVE

UNANSWERED = "whose lookup failed"


class Command(base.Command):
    help = "Checks entries against their providers' lookups, and lists each difference."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--action", default="")
        parser.add_argument("--since", metavar="YYYY-MM-DD", type=base.day, help="by creation")
        parser.add_argument(
            "--restored",
            action="store_true",
            help="asks about keys that a restore may have forgotten",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        all_agents()  # which declare the actions
        try:
            holds.check_action(options["action"])
        except holds.UnknownAction as error:
            raise CommandError(str(error)) from None
        # Counted first, since a stage that gets its entry during the pass may be passed over.
        behind = _runs_on_their_way(options["action"])
        checked, differences, skipped = 0, 0, Counter[str]()
        for compared in compare_all(SearchForm(options).entries(), restored=options["restored"]):
            if compared.skipped:
                skipped[compared.skipped] += 1
                continue
            failed = compared.lookup_failed
            checked += not failed
            skipped.update([UNANSWERED] if failed else [])
            if compared.difference:
                differences += not failed
                entry = compared.entry
                self.say(f"{entry} ({entry.get_absolute_url()}): {compared.difference}")
        # Counted again, since an entry may have been confirmed during the pass.
        behind = behind or _runs_on_their_way(options["action"])
        left_out = ", ".join(f"{count:,} {why}" for why, count in skipped.items())
        summary = f"Entries checked: {checked:,}. Differences: {differences:,}."
        summary += f" Not checked: {left_out}." if left_out else ""
        if options["restored"] and (unseen := _runs_at_rest()):
            summary += (
                " Runs that have stopped or wait for anything but a hold, "
                f"whose later stages can't be checked: {unseen:,}."
            )
        if behind:
            summary += (
                f" Runs that may have yet to reach their next stage: {behind:,}. "
                "Let the workers run, and reconcile again."
            )
        if differences or skipped[UNANSWERED] or behind:
            raise CommandError(summary)
        self.say(summary)


def _runs_at_rest() -> int:
    at_rest = Run.objects.filter(state__in=[State.WAITING, *STOPPED])
    return at_rest.exclude(state=State.WAITING, reason=Reason.HOLD).count()


def _runs_on_their_way(action: str) -> int:
    """They count only under a hold. One statement counts a run once, even if it wakes meanwhile."""
    if not (holds.is_held(action) if action else holds.summary()):
        return 0
    active = Run.objects.filter(state__in=ACTIVE).values("pk")
    return active.union(done_waiting(Reason.HOLD).values("pk"), all=True).count()
