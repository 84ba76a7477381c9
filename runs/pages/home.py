"""The home page: is anything wrong?"""

from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from ledger.base import clock
from ledger.pages.access import VIEW, allow
from ledger.pages.paging import first_of
from ledger.pages.rendering import render
from runs.conf import command_line
from runs.engine.agents import Agent, agents_with_files, loaded_agents
from runs.models import Question, Run
from runs.models.questions import PERMISSIONS
from runs.models.run import BULKY
from runs.operations import bulk_resume
from runs.pages.questions import roles_of
from runs.status.attention import Attention, Need
from runs.status.groups import groups
from runs.status.motion import anything_moves_soon
from runs.status.queues import recent_workers
from runs.status.run import run_statuses
from runs.status.stages import stages_of, unfinished_by_stage
from runs.status.words import run_noun

SHOWN = 8
NIGHTS = 4
WORKERS = 40
# Fewer than this are listed one by one.
A_GROUP = 3
LATELY = 200
QUESTIONS = 5
QUESTIONS_COUNTED = 1000


@allow(get=VIEW)
def home(request: HttpRequest) -> HttpResponse:
    runs, now = Run.objects.listed(), clock.now()
    staged = [agent for agent in loaded_agents().values() if agent.stages]
    latest = Run.objects.filter(range_of=None).order_by("-pk").values("pk")[:LATELY]
    others = runs.filter(pk__in=latest, records_total=None, file_path="")
    attention, workers = Attention(now), recent_workers(now)
    context = {
        **_questions(attention, roles_of(request)),
        **_needs_a_person(attention),
        "attention": attention,
        "batches": run_statuses(runs.filter(records_total__isnull=False)[:5]),
        "batch_agents": agents_with_files,
        "sections": list(filter(None, map(_section, staged))),
        "others": run_statuses(others.exclude(agent__in=[agent.name for agent in staged])[:5]),
        "queues": attention.queues,
        "workers": workers[:WORKERS],
        "more_workers": len(workers[WORKERS:]),
        "work_command": command_line("work"),
        "no_workers": attention.no_workers,
        "moving": anything_moves_soon(now),
    }
    return render(request, "checkpoints/runs/home.html", context)


def _questions(attention: Attention, roles: list[str]) -> dict[str, Any]:
    """The oldest that this person may answer, and for each role how many others are open."""
    if not attention.questions.exists():
        return {}
    by_role = {role: attention.questions.filter(role=role) for role in PERMISSIONS}
    own: list[Question] = [each for role in roles for each in by_role[role].listed()[:QUESTIONS]]
    shown = sorted(own, key=lambda question: question.pk)[:QUESTIONS]
    rest = []
    for role, asked in by_role.items():
        listed = [each.pk for each in shown if each.role == role]
        if count := asked.exclude(pk__in=listed)[: QUESTIONS_COUNTED + 1].count():
            rest.append((role, min(count, QUESTIONS_COUNTED), count > QUESTIONS_COUNTED, listed))
    return {"questions": shown, "other_questions": rest}


def _needs_a_person(attention: Attention) -> dict[str, Any]:
    """Nights come first and by themselves, so that an outage among other runs never buries one."""
    is_batch = Q(records_total__isnull=False) | ~Q(file_path="")
    found = groups(attention.stopped_runs.exclude(is_batch))
    large = [group for group in found if group.count >= A_GROUP]
    small = [group for group in found if group.count < A_GROUP]
    batches, more_batches = first_of(attention.stopped_runs.listed().filter(is_batch), SHOWN)
    stalled, more_stalled = first_of(attention.stalled_runs.defer(*BULKY).order_by("-pk"), SHOWN)
    paused, more_paused = first_of(attention.paused_runs.listed(), SHOWN)
    singles = (
        attention.stopped_runs.listed()
        .exclude(is_batch)
        .filter(
            reduce(
                or_, (Q(agent=each.agent, stage=each.stage) for each in small[:SHOWN]), Q(pk=None)
            )
        )
    )
    going = {(each.agent, each.stage): each for each in bulk_resume.under_way()}
    ends = attention.loose_ends(SHOWN + 1)
    return {
        "troubled": run_statuses([*batches, *stalled, *singles, *paused]),
        "groups": [(group, going.get((group.agent, group.stage))) for group in large[:SHOWN]],
        "nights": attention.missed_nights[:NIGHTS],
        "late": attention.late_nights[:NIGHTS],
        "more_nights": len(attention.late_nights[NIGHTS:])
        + (len(attention.missed_nights) > NIGHTS and attention.count(Need.MISSED_NIGHT) - NIGHTS),
        "more_stalled": more_stalled,
        "more_paused": more_paused,
        "loose_ends": ends[:SHOWN],
        "more_troubled": more_batches + sum(each.count for each in large[SHOWN:] + small[SHOWN:]),
        "more_loose_ends": len(ends) > SHOWN and max(attention.count(Need.LOOSE_END) - SHOWN, 1),
    }


def _section(agent: Agent) -> dict[str, Any] | None:
    """The latest runs of an agent that declares its stages, if it has any."""
    runs = list(Run.objects.listed().filter(agent=agent.name)[:SHOWN])
    if not runs:
        return None
    return {
        "agent": agent.name,
        "heading": run_noun(agent.name)[1],
        "rows": list(zip(run_statuses(runs), stages_of(runs), strict=True)),
        "by_stage": unfinished_by_stage(agent),
    }
