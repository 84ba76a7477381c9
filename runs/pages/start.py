"""Starting a run from a form. A file is copied and previewed first, and that copy is what runs."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django import forms
from django.conf import settings
from django.core import signing
from django.core.files.uploadedfile import UploadedFile
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from ledger.pages.access import OPERATE, allow, author
from ledger.pages.forms import Form
from ledger.pages.rendering import render
from runs.engine.agents import Agent, find_agent, public_agents
from runs.engine.batches.paths import named_file
from runs.engine.batches.uploads import Upload, read_records, take_snapshot
from runs.engine.creation import start_for
from runs.engine.errors import InvalidInput
from runs.models import Run, Snapshot
from runs.models.run import new_id
from runs.operations.retention import UNUSED_SNAPSHOT
from runs.pages.input_fields import input_fields
from runs.schedules.editing import EncodingField, percent_field

INPUT = "input-"
PREVIEW_RECORDS = 3
_signer = signing.TimestampSigner(salt="snapshot")


@contextmanager
def _on_disk(upload: "UploadedFile[bytes]") -> Iterator[Path]:
    """A file is read twice, by its path, and Django keeps a small upload in memory."""
    if hasattr(upload, "temporary_file_path"):
        yield Path(upload.temporary_file_path())
        return
    with tempfile.NamedTemporaryFile() as copy:
        copy.writelines(upload.chunks())
        copy.flush()
        yield Path(copy.name)


class StartForm(Form):
    # Chosen with the form, so that a second press finds the run that the first one made.
    id = forms.UUIDField(widget=forms.HiddenInput, initial=new_id)

    def __init__(self, agent: Agent, *args: Any) -> None:
        super().__init__(*args)
        self.agent = agent
        if agent.parameters.file:
            self.fields["copy"] = forms.CharField(widget=forms.HiddenInput, required=False)
            self.fields["upload"] = forms.FileField(
                label="File", required=False, help_text="CSV, xlsx or JSON Lines; gzipped or not."
            )
            self.fields["path"] = forms.CharField(
                label="Or a file on the server",
                required=False,
                help_text=f"Its name in {settings.CHECKPOINTS_FILES[0]}.",
            )
            self.fields["encoding"] = EncodingField()
        for name, field in input_fields(agent.parameters).items():
            self.fields[INPUT + name] = field
        if agent.parameters.file:
            self.fields["max_rejected_percent"] = percent_field()
        self.fields["key"] = forms.CharField(
            label="Key (optional)",
            required=False,
            max_length=200,
            help_text="A name for this run. One key never starts two.",
        )

    @property
    def input(self) -> dict[str, Any]:
        return {
            name.removeprefix(INPUT): value
            for name, value in self.cleaned_data.items()
            if name.startswith(INPUT) and value not in (None, "")
        }

    def snapshot(self) -> Snapshot | None:
        """The copy that was previewed, or else a new one."""
        given = self.cleaned_data
        if given.get("copy"):
            try:
                return Snapshot.objects.get(pk=_signer.unsign(given["copy"], UNUSED_SNAPSHOT / 2))
            except (signing.BadSignature, Snapshot.DoesNotExist):
                raise InvalidInput("That preview has expired. Choose the file again.") from None
        if upload := given.get("upload"):
            with _on_disk(upload) as path:
                return take_snapshot(path, upload.name, encoding=given["encoding"])
        if given.get("path"):
            return take_snapshot(named_file(given["path"]), encoding=given["encoding"])
        if (
            self.agent.parameters.file
            and self.agent.parameters.file not in self.agent.parameters.defaults
        ):
            raise InvalidInput("Choose a file, or name one on the server.")
        return None

    def start(self, snapshot: Snapshot | None, by: str) -> Run:
        given = self.cleaned_data
        return start_for(
            by,
            self.agent.name,
            key=given["key"] or None,
            input=self.input,
            file=snapshot,
            id=given["id"],
            max_rejected_percent=given.get("max_rejected_percent"),
        )


@allow(get=OPERATE)
def choose_agent(request: HttpRequest) -> HttpResponse:
    agents = [find_agent(name) for name in public_agents()]
    return render(request, "checkpoints/runs/agents.html", {"agents": agents})


@allow(get=OPERATE, post=OPERATE)
def start_page(request: HttpRequest, agent: str) -> HttpResponse:
    if agent not in public_agents():
        raise Http404
    data = request.POST.copy()
    posted = (data, request.FILES) if request.method == "POST" else ()
    form, preview = StartForm(find_agent(agent), *posted), None
    if form.is_valid():
        try:
            snapshot = form.snapshot()
            if snapshot is None or form.cleaned_data["copy"]:
                return redirect(form.start(snapshot, author(request)))
            preview = _preview(form, snapshot)
            data["copy"] = _signer.sign(str(snapshot.pk))
        except InvalidInput as refusal:
            name = INPUT + re.split(r"[.\[]", refusal.field.removeprefix("input."))[0]
            form.add_error(name if name in form.fields else None, str(refusal))
    for name in (
        ("upload", "path", "encoding") if "copy" in form.fields and data.get("copy") else ()
    ):
        form.fields[name].widget = forms.HiddenInput()  # the copy that was previewed is what runs
    context = {"form": form, "agent": form.agent, "preview": preview}
    return render(
        request, "checkpoints/runs/start.html", context, status=400 if form.errors else 200
    )


def _preview(form: StartForm, snapshot: Snapshot) -> dict[str, Any]:
    upload = Upload(snapshot)
    try:
        plan = form.agent.plan_for(form.agent.parameters.with_file(form.input, snapshot))
    except InvalidInput:
        snapshot.delete()
        raise
    first = read_records(upload, range(min(len(upload), PREVIEW_RECORDS)))
    rows = [row if isinstance(row, dict) else row.values for row in first]
    rest = "Kept as it is" if form.agent.plan else "Given to the agent"
    columns = [
        (name, [row.get(name) for row in rows], plan.get(name, rest)) for name in upload.columns
    ]
    return {
        "file": upload,
        "count": len(upload),
        "malformed": snapshot.malformed,
        "columns": columns,
        "encoding_notice": snapshot.encoding_notice,
    }
