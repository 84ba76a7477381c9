"""Starting a run from a form. A file is copied and previewed first, and that copy is what runs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from django import forms
from django.conf import settings
from django.core import signing
from django.core.files.uploadedfile import UploadedFile
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from ledger.base import values
from ledger.pages.access import OPERATE, allow, author
from ledger.pages.forms import Form
from ledger.pages.rendering import render
from ledger.pages.submissions import tell
from runs.engine.agents import Agent, find_agent, public_agents
from runs.engine.batches.paths import named_file
from runs.engine.batches.uploads import Upload, read_records, take_snapshot
from runs.engine.creation import start_for, stored_input
from runs.engine.errors import IdTaken, InvalidInput, Problem
from runs.models import Run, Snapshot
from runs.models.run import new_id
from runs.operations.retention import UNUSED_SNAPSHOT
from runs.pages.input_fields import Lines, input_fields
from runs.schedules.fields import EncodingField, Place, percent_field, show_problems

INPUT = "input-"
FILE_FIELDS = {"copy", "upload", "path", "encoding"}
PREVIEW_RECORDS = 3
_signer = signing.TimestampSigner(salt="preview")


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


@dataclass(frozen=True)
class Previewed:
    """A copy that a person was shown, and what the form said when it was taken."""

    snapshot: Snapshot
    path: str
    encoding: str

    def signed(self) -> str:
        return _signer.sign_object([self.snapshot.pk, self.path, self.encoding])

    @classmethod
    def of(cls, signed: str) -> Self | None:
        try:
            pk, path, encoding = _signer.unsign_object(signed, max_age=UNUSED_SNAPSHOT / 2)
            return cls(Snapshot.objects.get(pk=pk), path, encoding)
        except (signing.BadSignature, Snapshot.DoesNotExist):
            return None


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

    def clean(self) -> None:
        try:
            stored_input(None, self.input)
            self.agent.parameters.arguments(self.input)
        except InvalidInput as refusal:
            self.show(refusal)

    def show(self, refusal: InvalidInput) -> None:
        show_problems(self, refusal, self._place)

    def _place(self, problem: Problem) -> Place:
        if problem.field == "file":
            return "path" if self.data.get("path") and not self.files else "upload", ()
        if not problem.path:
            return problem.field, ()
        name, within = f"{INPUT}{problem.path[0]}", problem.path[1:]
        lines = self.cleaned_data.get(name) if isinstance(self.fields.get(name), Lines) else None
        # A line is quoted, since blank ones are not counted.
        return name, (lines[within[0]],) if lines and within else within

    def copy_to_use(self, shown: Previewed | None) -> Previewed | None:
        """`shown`, unless the form now asks for another file or another reading of it."""
        given = self.cleaned_data
        path, encoding = given["path"], given["encoding"]
        if upload := given["upload"]:
            with _on_disk(upload) as on_disk:
                return Previewed(
                    take_snapshot(on_disk, upload.name, encoding=encoding), "", encoding
                )
        # A field that was not sent has not been changed.
        if (
            shown
            and "again" not in self.data
            and all(
                given[name] == getattr(shown, name)
                for name in ("path", "encoding")
                if name in self.data
            )
        ):
            return shown
        if path:
            return Previewed(take_snapshot(named_file(path), encoding=encoding), path, encoding)
        if shown and not shown.path:
            if encoding == shown.encoding:
                return shown
            raise InvalidInput(
                f"Choose {shown.snapshot.name} again to have it read in another encoding: "
                "only its records were kept.",
                "file",
            )
        if given["copy"] and not shown:
            raise InvalidInput("That preview has expired. Choose the file again.", "file")
        if self.agent.parameters.file not in self.agent.parameters.defaults:
            raise InvalidInput("Choose a file, or name one on the server.", "file")
        return None

    def plan(self, snapshot: Snapshot) -> dict[str, str]:
        return self.agent.plan_for(self.agent.parameters.with_file(self.input, snapshot))

    def start(self, snapshot: Snapshot | None, by: str) -> tuple[Run, str]:
        """The run, and a true account of whether this press made it."""
        given = self.cleaned_data
        start = partial(
            start_for,
            by,
            self.agent.name,
            key=given["key"] or None,
            input=self.input,
            file=snapshot,
            max_rejected_percent=given.get("max_rejected_percent"),
        )
        earlier = Run.objects.filter(pk=given["id"]).exists()
        try:
            run = start(id=given["id"])
        except IdTaken:  # after Back, the form still has the ID of its first run
            first, run = Run.objects.get(pk=given["id"]), start(id=new_id())
            return run, (
                f"Started {run} as a new run. This form had already started {first} "
                "with other input, and that run is not changed."
            )
        if run.pk != given["id"]:
            return run, f"That key had already started {run}, so nothing new was started."
        if earlier:
            return run, f"This form had already started {run}, so nothing new was started."
        return run, f"Started {run}."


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
    form = StartForm(find_agent(agent), *posted)
    form.is_valid()
    shown = Previewed.of(request.POST.get("copy", "")) if "copy" in form.fields else None
    copy, plan = shown, None
    try:
        # A file is copied even if another field is wrong, since a browser won't send it again.
        if posted and "copy" in form.fields and not form.errors.keys() & FILE_FIELDS:
            copy = form.copy_to_use(shown)
        if form.is_valid():
            if "again" not in data and (not copy or copy is shown):
                run, account = form.start(copy.snapshot if copy else None, author(request))
                tell(request, account)
                return redirect(run)
            plan = form.plan(copy.snapshot) if copy else None
    except InvalidInput as refusal:
        form.show(refusal)
        if copy and copy is not shown:
            copy.snapshot.delete()
            copy = shown
    if copy is not shown or not copy:
        data["copy"] = copy.signed() if copy else ""
        if copy:
            data["path"] = copy.path  # an upload takes the place of a file on the server
    context = {"form": form, "agent": form.agent, "preview": copy and _preview(form, copy, plan)}
    return render(
        request, "checkpoints/runs/start.html", context, status=400 if form.errors else 200
    )


def _preview(form: StartForm, copy: Previewed, plan: dict[str, str] | None) -> dict[str, Any]:
    """With no `plan`, as when the input is at fault, it says nothing of what will be done."""
    snapshot, upload = copy.snapshot, Upload(copy.snapshot)
    first = read_records(upload, range(min(len(upload), PREVIEW_RECORDS)))
    rows = [row if isinstance(row, dict) else row.values for row in first]
    rest = "Kept as it is" if form.agent.plan else "Given to the agent"
    columns = [
        (name, [row.get(name) for row in rows], (plan or {}).get(name, rest))
        for name in upload.columns
    ]
    return {
        "file": upload,
        "count": len(upload),
        "malformed": snapshot.malformed,
        "columns": columns,
        "has_a_plan": plan is not None,
        "encoding": snapshot.encoding,
        "accented": ", ".join(f"“{each}”" for each in values.decode(snapshot.accented_json)),
        "was_uploaded": not copy.path,
    }
