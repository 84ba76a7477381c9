"""Sets what the product says against the providers' own record. Each finding is a sentence."""

from collections import Counter

from django.db.models import Count, Q, Sum

from ledger.base.reasons import Reason
from ledger.models import UNSETTLED, Entry, Movement, Send
from runs.engine.batches.outputs import Export
from runs.models import Mending, Run, Step
from runs.status.loose_ends import loose_end_ids
from tests.chaos import work
from tests.chaos.providers import REFUND, is_sold_out, name_of
from tests.support.inline import ORDER, STAGES

EXPLAINED = {
    *(Reason.PAUSED, Reason.HALTED, Reason.UNDOING, Reason.UNDONE),  # by a person
    *(Reason.IN_DOUBT, Reason.RESEND_REFUSED),  # by a lost answer
    *(Reason.CRASHED, Reason.TIMED_OUT, Reason.NO_ANSWER, Reason.NOT_SENT),  # by faults in a row
}


def effects(provider, orders, person):
    """Nothing twice and nothing lost. This comes before the loose ends are settled."""
    done = Counter((each["action"], each["subject"]) for each in provider.effects)
    for (action, subject), times in done.items():
        if times > 1:
            yield f"The {action} for {subject} happened {times} times."
        if action == REFUND and subject not in person.refunded and not is_sold_out(subject):
            yield f"Nobody asked for the refund for {subject}."
    for subject in Entry.objects.filter(undoes__isnull=False).values_list("subject", flat=True):
        if not done[REFUND, subject]:
            yield f"The refund for {subject} never happened."
    runs = Run.objects.filter(agent="fulfillment").values_list("key", "state")
    started = {key.split()[0] for key, _ in runs}
    wanted = {key.split()[0] for key, state in runs if state != "cancelled"}
    listed = set(map(name_of, Entry.objects.filter(pk__in=list(loose_end_ids()))))
    for subject in map(str, range(orders)):
        made = [stage for stage in STAGES if done[stage, subject]]
        if subject not in started:
            yield f"Order {subject} is missing."
        elif made != (STAGES if subject in wanted else STAGES[: len(made)]):
            yield f"Order {subject} had only {made}."
        if made and subject not in wanted:
            refunded = done[REFUND, subject]
            if not refunded and ("payment", subject) not in listed:
                yield f"Cancelled order {subject} was charged, with no refund and no loose end."
    for action, subject in listed:
        if subject in wanted:
            yield f"The {action} for {subject} is a loose end, though its order went ahead."


def ledger(provider):
    """The entries and the movements are the provider's record, no more and no less."""
    made = provider.confirmations()
    entries = Entry.objects.filter(state__in=["confirmed", "reversed"])
    recorded = {name_of(entry): entry.confirmation_id for entry in entries}
    for name in sorted(made.keys() | recorded.keys()):
        if made.get(name) != recorded.get(name):
            yield f"For {name} the provider has {made.get(name)}, the ledger {recorded.get(name)}."
    for entry in Entry.objects.filter(state__in=UNSETTLED):
        yield f"The {entry} is in doubt, and nobody is told."
    standing, money = Counter(), Counter()
    for each in provider.effects:
        sign, subject = -1 if each["action"] == REFUND else 1, each["subject"]
        name, amount = (each["action"].partition("/")[0], subject), each["request"].get("amount", 0)
        if name[0] == "payment" and each["request"] != work.price_of(subject):
            yield f"The {each['action']} for {subject} was of {each['request']}."
        if sign < 0 and each["undoes"] != made.get(name):
            yield f"The refund for {subject} was of another charge."
        standing[name] += sign
        money[name] += sign * amount
    sums = Movement.objects.values_list("action", "subject").annotate(Sum("sign"), Sum("amount"))
    moved = {(action, subject): (signs, amount or 0) for action, subject, signs, amount in sums}
    for name in sorted(moved.keys() | standing.keys()):
        if (ours := moved.get(name, (0, 0))) != (theirs := (standing[name], money[name])):
            yield f"The movements of {name} sum to {ours}, and the provider's record to {theirs}."


def runs(provider, orders, person):
    made, whole = provider.confirmations(), work.whole_runs()
    succeeded = whole.filter(state="succeeded")
    for run in succeeded.filter(agent="fulfillment"):
        if run.result != {stage: made.get((stage, run.input["order_id"])) for stage in STAGES}:
            yield f"{run} ended with {run.result}."
    for run in whole.exclude(state="succeeded").exclude(work.BOUND_TO_FAIL, state="failed"):
        asked = run.pk in person.cancelled or run.agent == "bill"  # which goes by its parent
        if run.state != "cancelled" or not asked:
            yield f"{run} is {run.state}: {run.error or run.reason}"
    for run in whole.filter(pk__in=person.told_cancelled).exclude(state="cancelled"):
        yield f"{run} was cancelled, and is now {run.state}."
    every = {"enrichment": work.ORDERS_A_NIGHT, "research": work.ORDERS_A_RESEARCH}
    for agent, step in every.items():
        if whole.filter(agent=agent).count() != len(range(0, orders, step)):
            yield f"A run of {agent} is missing."
    for run in whole.filter(agent="enrichment"):
        if [int(row["id"]) for row in Export(run).rows()] != list(range(work.RECORDS)):
            yield f"{run} doesn't have each record once."
    asked = provider.asked()
    for run in succeeded.filter(agent="research"):
        pages = [f"{run.key}-{page}" for page in range(work.SOURCES)]
        fetches = [asked[page] for page in pages]
        spoiled = sum(provider.spoiled[page] for page in pages)  # each is tried again
        if not all(fetches) or sum(fetches) - spoiled >= work.SOURCES + run.attempt:
            yield f"{run} made {fetches} fetches in {run.attempt} attempts."


def stops(person):
    """A Resume may cure a stop that should never have been, so each needs a fault to explain it."""
    for (agent, reason), count in person.found_stopped.items():
        if reason not in EXPLAINED:
            error = person.last_errors[agent, reason]
            yield f"No fault explains {count} runs of {agent} that stopped as {reason}: {error}"


def mendings(provider, person):
    """A customer is told at the corrected address, and nothing that a run did is set aside."""
    if not Mending.objects.exists():
        yield "The storm was too short for any run to be mended."
    told = {
        each["subject"]: each["request"]["email"]
        for each in provider.effects
        if each["action"] == "notification"
    }
    for run in Run.objects.filter(agent="fulfillment", state="succeeded"):
        email = run.input["email"]
        if told.get(run.input["order_id"]) != email:
            yield f"{run} has the address {email}, and {told.get(run.input['order_id'])} was told."
        if email != ORDER["email"] and run.key not in person.corrected:
            yield f"Nobody asked for {run} to go to {email}."
    for step in Step.objects.filter(run=None, saved__gt=0, kind__in=["effect", "commit"]):
        action, _, subject = step.name.partition(":")
        if not (action == "payment" and subject in person.refunded):
            yield f"{step.mending.run} had done {step}, and it was set aside."
    for run in Run.objects.filter(mendings__isnull=False, state="succeeded").distinct():
        if run.steps_done != run.steps.count():
            yield f"{run} counts {run.steps_done} of its {run.steps.count()} steps."


def logs(processes):
    for process in processes.started:
        before, found, after = process.log.read_text().partition("Traceback")
        if found:
            yield f"A log has a traceback: {before[-200:]}{found}{after[:3000]}"


def doubts_by_death(sends):
    """How many keyless sends each death left unanswered. One death ends them at one moment."""
    unanswered = sends.filter(Q(ended_at=None) | Q(outcome="unknown"), entry__action="notification")
    return [n for *_, n in unanswered.values_list("process", "ended_at").annotate(Count("pk"))]


def doubts_from_faults(provider):
    """Leaves out those that the provider caused itself."""
    return doubts_by_death(Send.objects.exclude(key__in=provider.spoiled_keys))
