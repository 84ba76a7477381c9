from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from ledger import statement
from ledger.base import clock
from ledger.base.spreadsheets import csv_lines
from ledger.pages.filters import StatementForm
from runs.management import base


class Command(base.Command):
    help = "Prints the ledger's movements as CSV, and each currency's total to standard error."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--action", default="")
        parser.add_argument("--currency", default="")
        parser.add_argument("--since", metavar="YYYY-MM-DD", type=base.day, help="the first day")
        parser.add_argument("--until", metavar="YYYY-MM-DD", type=base.day, help="the last day")

    def handle(self, *args: Any, **options: Any) -> None:
        form = StatementForm(options)
        for field, problems in form.errors.items():
            raise CommandError(f"--{field}: {problems[0]}")
        # So that the totals are those of the rows, although runs go on meanwhile.
        movements = form.movements().filter(at__lte=clock.now())
        for line in csv_lines(statement.rows(movements)):
            self.stdout.write(line, ending="")
        summary = form.summary(movements)
        totals = [f"Total: {each.money.amount} {each.money.currency}" for each in summary.totals]
        for line in [*totals, *summary.warnings]:
            self.stderr.write(line, style_func=str)
