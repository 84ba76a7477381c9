from ledger import holds
from runs.management.subcommands import hold


class Command(hold.Command):
    help = "Ends the hold on one action, or on all. The runs that waited go on."
    act = staticmethod(holds.release)
