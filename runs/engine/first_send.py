"""The usual effect: nothing is known of it, nothing holds it back, and the provider confirms it.

That takes one commit before the call and one after. Anything else goes to the ledger's protocol,
which finds the rows that it would itself have written.
"""

import time
from datetime import datetime
from functools import partial

from django.db import transaction
from django.utils import timezone

from ledger import holds
from ledger.actions import Action, Call, description_of
from ledger.base import values
from ledger.models import Entry, Installation, Send, State, installation
from ledger.protocol import calls
from ledger.protocol.outcomes import GRACE
from runs.engine import effect_sql, sql
from runs.engine.effect_sql import Intent
from runs.engine.prepared import turn_to_write
from runs.engine.step_call import StepCall
from runs.models import Step


class FirstSend:
    # Set once the intent has been committed and the call made.
    intent: Intent
    answer: calls.Answer

    def __init__(
        self, step_call: StepCall, action: Action, subject: str, request_json: str, sender: str
    ) -> None:
        self.step_call, self.action, self.subject = step_call, action, subject
        self.request_json, self.sender = request_json, sender
        self.attempt, self.claim = step_call.attempt, step_call.attempt.claim
        self._deadline: datetime | None = None

    def send(self) -> bool:
        """Commits the intent and calls the provider. False, with neither done, if it is unusual."""
        step_call, action = self.step_call, self.action
        is_an_undo = ":" in action.name
        step_call.finish_its_wait()
        if step_call.saved.state or is_an_undo:
            return False
        if action.limit:
            if self.attempt.surely(self._may_need_no_place):
                return False
            step_call.wait_for_a_place()
        if not (intent := self.attempt.surely(self._begin)):
            return False
        # The intent is durable. From here a crash leaves doubt, never a forgotten effect.
        self.intent = intent
        step_call.saved = step_call.saved._replace(state=Step.State.STARTED)
        assert self._deadline
        remember = partial(calls.remember, intent.entry_id, self._key)
        request = values.decode(self.request_json)
        call = Call(self._key, self.subject, request, self._deadline, None, remember)
        with step_call.authors_code(action.timeout + GRACE):
            self.answer = calls.send(action, call)
        return True

    def _may_need_no_place(self) -> bool:
        entries = Entry.objects.filter(action=self.action.name, subject=self.subject)
        return entries.exists() or holds.is_held(self.action.name)

    def _begin(self) -> Intent | None:
        if self._deadline and (intent := self._committed_unheard()):
            return intent
        with turn_to_write():  # the wait for that is not taken from the call's time
            return None if self.attempt.watch.stopping() else self._commit_intent()

    def _commit_intent(self) -> Intent | None:
        action, identity = self.action, Installation.last_identity()
        self._key = installation.derive_key(identity, action.name, self.subject, 1)
        # Taken before the commit, so that the call never outlasts the deadline in the ledger.
        self._deadline = timezone.now() + action.timeout
        return effect_sql.begin(
            self.claim,
            identity,
            action.timeout + GRACE,
            action.dedupes_for or None,
            action=action.name,
            subject=self.subject,
            provider=action.provider,
            request=self.request_json,
            key=self._key,
            name=self.step_call.name,
            sender=self.sender,
        )

    @transaction.atomic
    def _committed_unheard(self) -> Intent | None:
        """The intent, if its commit stood although the connection was lost. Nothing has left."""
        sql.lock(self.claim)  # waits for that commit, if it is still on its way
        ours = Step.objects.filter(
            run=self.claim.run_id, name=self.step_call.name, entry__sends__sender=self.sender
        )
        found = ours.values_list("entry", "pk", "entry__sends").first()
        return Intent(*found) if found else None

    def confirm(self, receipt_json: str) -> bool:
        """Commits a confirmation. False if the protocol must record the answer instead."""
        step_call, action = self.step_call, self.action
        if self.answer.kind != State.CONFIRMED or self.answer.remark or self.attempt.usage.has_news:
            return False
        money = description_of(action.provider, action.name).money(values.decode(self.request_json))
        write = partial(
            effect_sql.confirm,
            self.claim,
            self.intent,
            money,
            time.monotonic() - step_call.began,
            confirmation=self.answer.detail,
            sender=self.sender,
            value=receipt_json,
            log=step_call.log.to_json(),
        )
        if written := self.attempt.surely(write):
            step_call.remember(written, receipt_json)
        return written is not None

    def row(self) -> Send:
        send: Send = self.attempt.surely(lambda: Send.objects.get(pk=self.intent.send_id))
        return send
