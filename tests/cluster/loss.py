"""A failover to an asynchronous standby that lacks commits, met as docs/how-to/restore.md says."""

import re

from ledger import amendments
from ledger.models import UNSETTLED, Entry
from runs.models import Run
from runs.models.states import MOVING
from tests.cluster.network import cut

FOUND = re.compile(r"/(\d+)/?\): .* the provider has it as (\S+)")


def check(site, options):
    shop, databases = site.shop, site.databases
    site.start_workers()
    shop.open()
    site.trade(100)
    cut(databases.primary, databases.standby)
    site.trade(100)
    shop.closed.set()
    site.wait(lambda: len(shop.run_ids) == shop.orders, "the last answers")
    for host in site.workers:
        host.kill()
    site.fail_over()
    site.wait(Run.objects.exists, "the new primary")
    known = Entry.objects.filter(state="confirmed").count()
    print(
        f"The standby lacks {shop.orders - Run.objects.count()} orders that were taken, and "
        f"{len(site.provider.effects) - known} effects that happened."
    )
    if not options.no_hold:
        site.command("hold")
    site.start_workers()
    for number in range(shop.orders):
        shop.place(number)
    if not options.no_hold:
        while _reconcile(site):
            pass
        site.command("reconcile", "--restored")
        site.command("release")
    return site.findings()


def _reconcile(site):
    """One round of the steps. Gives how many effects it recorded."""
    unheld = Run.objects.filter(state__in=MOVING).exclude(reason="hold")
    site.wait(lambda: not unheld.exists(), "every order to wait on the hold")
    said = site.command("reconcile", check=False)
    found, record = dict(FOUND.findall(said.stdout)), site.provider.confirmations()
    by_hand = {
        entry.pk: record[entry.action, entry.subject]
        for entry in Entry.objects.filter(state__in=["unsent", *UNSETTLED]).exclude(
            action="payment"
        )
        if (entry.action, entry.subject) in record
    }
    print(f"`reconcile` found {len(found)}, and a person {len(by_hand)}. {said.stderr.strip()}")
    for pk, confirmation_id in (found | by_hand).items():
        given = {"by": "admin", "reason": "The failover", "confirmation_id": confirmation_id}
        amendments.amend(pk, Entry.objects.get(pk=pk).version, "happened", **given)
    return len(found | by_hand)
