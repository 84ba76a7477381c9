"""The carrier and the two approvers. They aim at the worst moments, and note what they are told."""

import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from ledger.base import clock
from runs.engine import send_signal
from runs.engine.errors import AlreadyDone, NotPossible, RunIsFinal
from runs.models import Question, Run, Signal, Step, Wait
from runs.models.states import FINAL
from runs.operations import answers
from runs.status.attention import Attention
from tests.chaos import work
from tests.chaos.outages import through_an_outage
from tests.support.shop import NEWS

LOOK_SECONDS = 0.05
# In seconds. A worker saves a timeout a little after it is due, and later when it is busy.
AFTER_A_TIMEOUT = (-0.1, -0.05, 0, 0.05, 0.1, 0.3, 1, 3)


class Outside:
    def __init__(self, seed):
        self.chance, self.over = random.Random(seed), threading.Event()
        self.watcher = threading.Thread(target=self._watch)
        self.senders, self.sending = ThreadPoolExecutor(4), []
        self.unfinished, self.newest = [], UUID(int=0)
        self.met, self.aimed, self.moments = set(), [], Counter()
        # By order: (key, whether it was new) for each signal taken, and (who, whether they
        # approved) for each answer that counted.
        self.signalled, self.answered = defaultdict(list), defaultdict(list)
        self.overslept, self.unlisted = set(), set()

    def __enter__(self):
        self.watcher.start()
        return self

    def __exit__(self, *_):
        self.over.set()
        self.watcher.join()
        self.senders.shutdown()
        for each in self.sending:
            each.result()

    @property
    def is_busy(self):
        return bool(self.aimed) or not all(each.done() for each in self.sending)

    def _watch(self):
        looks = 0
        while not self.over.wait(LOOK_SECONDS):
            with through_an_outage():
                self._look()
                self._fire()
                if (looks := looks + 1) % 10 == 0:
                    self.overslept |= set(_overslept())
                    self.unlisted |= set(_asking_unseen())

    def _look(self):
        waits = Step.objects.filter(run__in=self._unfinished(), state="waiting", wait__isnull=False)
        columns = ("run", "run__key", "run__state", "name", "wait__until")
        for run_id, order, state, name, until in waits.values_list(*columns):
            if (order, name) in self.met or name not in ("approve", *NEWS):
                continue
            plan = work.plan_of(order)
            moment = plan.answers if name == "approve" else plan.signals
            if moment == "once parked" and state == "running":
                continue
            self.met.add((order, name))
            if moment == "at parking" and state != "running":
                moment = "once parked"
            at = until.timestamp() + self.chance.choice(AFTER_A_TIMEOUT) if until else 0
            if name == "approve":
                for key in NEWS if plan.signals == "early" else ():
                    self._signal_twice(run_id, order, key, "early")
                self.aimed.append((at, partial(self._answer_twice, run_id, order, plan, moment)))
            elif moment != "early":
                self.aimed.append((at, partial(self._signal_twice, run_id, order, name, moment)))

    def _unfinished(self):
        """Reads no checkout that it has seen end, so that a look costs no more as they pile up."""
        runs = Run.objects.values_list("pk", flat=True)
        new = list(runs.filter(agent=work.CHECKOUT, pk__gt=self.newest).order_by("pk"))
        self.newest = max(new, default=self.newest)
        self.unfinished += new  # at once, since an outage may cut off the next query
        if new:
            states = Run.objects.filter(pk__in=self.unfinished).values_list("pk", "state")
            self.unfinished = [pk for pk, state in states if state not in FINAL]
        return self.unfinished

    def _fire(self):
        for at, act in list(self.aimed):
            if at <= time.time():
                act()
                self.aimed.remove((at, act))

    def _signal_twice(self, run_id, order, key, moment):
        def signal():
            try:
                is_new = send_signal(run_id, "parcel", key, key=key)
            except RunIsFinal:
                return
            self.signalled[order].append((key, is_new))

        self.moments[f"signals {moment}"] += 1
        self._at_once(signal, signal)

    def _answer_twice(self, run_id, order, plan, moment):
        def answer(by, approved):
            try:
                answers.answer(run_id, "approve", by, approved=approved)
            except AlreadyDone:  # an outage hid the commit
                pass
            except NotPossible:
                return
            self.answered[order].append((by, approved))

        self.moments[f"answers {moment}"] += 1
        rivals = [partial(answer, "ada", True), partial(answer, "bob", not plan.disputed)]
        self._at_once(*self.chance.sample(rivals, 2))

    def _at_once(self, *acts):
        self.sending += [self.senders.submit(self._surely, act) for act in acts]

    def _surely(self, act):
        while not self.over.is_set():
            with through_an_outage():
                return act()
            time.sleep(0.2)


def _overslept():
    """No commit may leave one so. It is looked for now, since a timeout would hide it later."""
    unread = Signal.objects.filter(run=OuterRef("pk"), read_at=None)
    answered = Question.objects.filter(run=OuterRef("pk"), answered_at__isnull=False)
    ending_sooner = Wait.objects.filter(
        step__run=OuterRef("pk"), step__name=OuterRef("step_name"), until__lt=OuterRef("due_at")
    )
    over = Q(Exists(unread), reason="signal") | Q(Exists(answered), reason="question")
    runs = Run.objects.filter(over | Exists(ending_sooner), agent=work.CHECKOUT, state="waiting")
    return runs.values_list("title", "step_name")


def _asking_unseen():
    """A question is answered within moments, so home's list of them is checked now."""
    listed = Attention(clock.now()).questions.filter(run=OuterRef("pk"))
    asking = Run.objects.filter(~Exists(listed), state="waiting", reason="question")
    return asking.values_list("title", flat=True)
