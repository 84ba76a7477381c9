"""Opens home as the person on duty would, when nothing is moving, and looks for what is missing."""

import re
from collections import Counter
from urllib.parse import parse_qsl, urlsplit

import lxml.html
from django.contrib.auth.models import User
from django.test import Client

from checkpoints_site.roles import give_role
from ledger.base import clock
from runs.models import Step
from runs.models.states import TROUBLED
from runs.status.attention import Attention
from runs.status.loose_ends import loose_end_ids
from tests.chaos.providers import REFUND
from tests.chaos.work import whole_runs


class Home:
    def __init__(self, provider):
        self.provider, self.findings, self.most = provider, [], Counter()
        user = User.objects.create(username="on duty")
        give_role(user, "admin")
        self.client = Client(headers={"host": "localhost"})
        self.client.force_login(user)

    def look(self):
        page = lxml.html.fromstring(self.client.get("/").text).get_element_by_id("needs-a-person")
        names = page.xpath(".//p[@class='name']/a")
        links = {name.get("href"): name.text_content() for name in names}
        words = " ".join(page.text_content().split())
        self.findings += [*self._stopped(links, words), *self._paused(links, words)]
        self.findings += self._loose_ends(page, words)

    def summary(self):
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.most.items())
        return f"The most that home had to show: {kinds}."

    def _stopped(self, links, words):
        """Each has a row of its own, or is counted in its group's row or among the rest."""
        runs = list(whole_runs().filter(state__in=TROUBLED))
        self.most |= {"stopped runs": len(runs)}
        unnamed = Counter(
            (run.agent, run.stage) for run in runs if run.get_absolute_url() not in links
        )
        for link, text in links.items():
            if group := dict(parse_qsl(urlsplit(link).query)):
                there = unnamed.pop((group["agent"], group.get("stage", "")), 0)
                if _number(r"([\d,]+) ", text) != there:
                    yield f"Home says {text!r}, and there are {there}."
        if unnamed.total() != (more := _number(r"And ([\d,]+) more stopped", words)):
            yield f"Home counts {more} more stopped runs, and leaves out {dict(unnamed)}."

    def _paused(self, links, words):
        """Of those that hold a customer's money. One whose charge is in doubt is a loose end."""
        made, loose = self.provider.confirmations(), set(loose_end_ids())
        steps = Step.objects.filter(run__state="paused", entry__action="payment")
        holding = {
            step.run
            for step in steps.select_related("run", "entry")
            if ("payment", step.entry.subject) in made
            and (REFUND, step.entry.subject) not in made
            and step.entry_id not in loose
        }
        self.most |= {"paused runs that hold money": len(holding)}
        listed = set(Attention(clock.now()).paused_runs)
        for run in holding - listed:
            yield f"{run} is paused with its customer charged, and is missing from home."
        unnamed = sum(run.get_absolute_url() not in links for run in listed)
        if unnamed != (more := _number(r"And ([\d,]+) more that moved money", words)):
            yield f"Home counts {more} more paused runs, and leaves out {unnamed}."

    def _loose_ends(self, page, words):
        """`judge.effects` and `judge.ledger` check that the list itself lacks none."""
        there, rows = (
            loose_end_ids().count(),
            page.xpath(".//p[@class='name'][contains(., 'Loose end')]"),
        )
        self.most |= {"loose ends": there}
        if (shown := len(rows) + _number(r"And ([\d,]+) more in the ledger", words)) != there:
            yield f"Home has {shown} of the {there} loose ends."


def _number(pattern, text):
    found = re.search(pattern, text)
    return int(found[1].replace(",", "")) if found else 0
