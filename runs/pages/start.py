"""Starting a run from a form. A file is copied and previewed first, and that copy is what runs."""

from functools import partial
from typing import Any

from django import forms
from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect

from ledger.base import values
from ledger.pages.access import OPERATE, allow, author
from ledger.pages.forms import Form
from ledger.pages.rendering import render
from ledger.pages.submissions import tell
from runs.engine.agents import Agent, find_agent, public_agents
from runs.engine.batches.choosing import checked_choices
from runs.engine.batches.uploads import Upload, read_records
from runs.engine.creation import start_for, stored_input
from runs.engine.errors import IdTaken, InvalidInput, Problem
from runs.files import LAST_HEADER_ROW, LEAVE_ALONE, Choices
from runs.models import Run, Snapshot
from runs.models.run import new_id
from runs.pages.input_fields import Lines, input_fields
from runs.pages.preview import Previewed, read_on_the_server, read_upload, read_upload_again
from runs.schedules.fields import EncodingField, Place, budget_field, percent_field, show_problems

INPUT = "input-"
COLUMN = "column-"
FILE_FIELDS = {"copy", "upload", "path", "encoding", "sheet", "header_row", "other_row"}
# The preview lays these out itself, among the rows that they are about.
IN_THE_PREVIEW = {"sheet", "header_row", "other_row"}
# The value of the sheet or row that was found, so that leaving it as it is chooses nothing.
# No sheet's name can hold a star.
AS_FOUND = "*"
PREVIEW_RECORDS = 3
# Django refuses a form with more than 1,000 fields.
MOST_COLUMNS_ASKED = 500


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
            self.fields["sheet"] = forms.CharField(required=False, strip=False)
            self.fields["header_row"] = forms.IntegerField(
                required=False, min_value=0, max_value=LAST_HEADER_ROW
            )
            for name in ("sheet", "header_row"):
                self.fields[name].empty_values = [None, "", AS_FOUND]
            self.fields["other_row"] = forms.IntegerField(
                label="Or another, by its number",
                required=False,
                min_value=1,
                max_value=LAST_HEADER_ROW,
            )
        for name, field in input_fields(agent.parameters).items():
            self.fields[INPUT + name] = field
        if agent.parameters.file:
            self.fields["max_rejected_percent"] = percent_field()
        self.fields["token_budget"] = budget_field("Token budget (optional)")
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

    def get_context(self) -> dict[str, Any]:
        context = super().get_context()
        context["fields"] = [
            each for each in context["fields"] if each[0].name not in IN_THE_PREVIEW
        ]
        return context

    def choices(self, shown: Previewed | None) -> Choices:
        """A field that was not sent has not been changed."""
        given, before = self.cleaned_data, shown.choices if shown else Choices()
        sheet = given["sheet"] if "sheet" in self.data else before.sheet
        if shown and sheet != before.sheet:
            return Choices(sheet)  # the rest was said of another sheet
        header_row = given["header_row"] if "header_row" in self.data else before.header_row
        meanings = {
            name: meaning
            for at, name in enumerate(shown.columns if shown else ())
            if (meaning := self.data.get(f"{COLUMN}{at}", before.columns.get(name)))
        }
        if given["other_row"] is not None:
            header_row = given["other_row"]
        return checked_choices(self.agent.meanings, sheet, header_row, meanings)

    def copy_to_use(self, shown: Previewed | None) -> Previewed | None:
        """`shown`, unless the form now asks for another file or another reading of it."""
        given, choices = self.cleaned_data, self.choices(shown)
        path, encoding = (
            getattr(shown, name) if shown and name not in self.data else given[name]
            for name in ("path", "encoding")
        )
        if upload := given["upload"]:
            asked_for = shown and not (shown.path or shown.original) and shown.name == upload.name
            copy = read_upload(upload, encoding, choices if asked_for or not shown else Choices())
            if shown:
                shown.drop_original()
            return copy
        same = shown and (path, encoding, choices) == (shown.path, shown.encoding, shown.choices)
        if same and shown and shown.snapshot and not (path and "again" in self.data):
            return shown
        if path:
            is_another = shown and shown.path != path
            return read_on_the_server(path, encoding, Choices() if is_another else choices)
        if shown and not shown.path:
            return read_upload_again(shown, encoding, choices)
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
            token_budget=given["token_budget"],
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
    copy, plan, unclear_columns = shown, None, ""
    try:
        # A file is copied even if another field is wrong, since a browser won't send it again.
        if posted and "copy" in form.fields and not form.errors.keys() & FILE_FIELDS:
            copy = form.copy_to_use(shown)
        if form.is_valid() and not (copy and copy.asks):
            snapshot = copy.snapshot if copy else None
            if "again" not in data and (not copy or copy is shown):
                run, account = form.start(snapshot, author(request))
                if copy:
                    copy.drop_original()
                tell(request, account)
                return redirect(run)
            plan = form.plan(snapshot) if snapshot else None
    except InvalidInput as refusal:
        # The preview stays, since another sheet or header may be what the agent needs.
        if refusal.field == "columns" and copy and copy.snapshot and form.agent.meanings:
            unclear_columns = refusal.problems[0].sentence
        else:
            form.show(refusal)
    if not copy:
        data["copy"] = ""
    elif copy is not shown:
        _fill_in(data, copy)
    preview = copy and _preview(form, copy, plan, unclear_columns)
    context = {"form": form, "agent": form.agent, "preview": preview}
    status = 400 if form.errors or unclear_columns else 200
    return render(request, "checkpoints/runs/start.html", context, status=status)


def _fill_in(data: QueryDict, copy: Previewed) -> None:
    """Makes the form say how the new copy was read."""
    header_row = copy.layout.likelier if copy.asks else copy.choices.header_row
    data["copy"] = copy.signed()
    data["path"] = copy.path  # an upload takes the place of a file on the server
    data["sheet"] = copy.choices.sheet or AS_FOUND
    data["header_row"] = AS_FOUND if header_row is None else str(header_row)
    data["other_row"] = ""
    for at, name in enumerate(copy.columns):
        data[f"{COLUMN}{at}"] = copy.choices.columns.get(name, "")


def _preview(
    form: StartForm, copy: Previewed, plan: dict[str, str] | None, unclear_columns: str
) -> dict[str, Any]:
    """With no `plan`, as when the input is at fault, it says nothing of what will be done."""
    layout, choices = copy.layout, copy.choices
    found_sheet = None if choices.sheet else layout.sheet
    found_row = layout.header_row if copy.snapshot and choices.header_row is None else None
    asked = {
        "copy": copy,
        "unit": "row" if layout.sheet else "line",
        "sheets": [
            (AS_FOUND if each.sheet == found_sheet else each.sheet, each) for each in copy.sheets
        ],
        "rows": [
            (AS_FOUND if at == found_row else str(at), at, cells) for at, cells in layout.rows
        ],
        "unclear_columns": unclear_columns,
        "can_start": bool(copy.snapshot) and not unclear_columns,
    }
    if not (snapshot := copy.snapshot):
        return asked
    upload = Upload(snapshot)
    first = read_records(upload, range(min(len(upload), PREVIEW_RECORDS)))
    rows = [row if isinstance(row, dict) else row.values for row in first]
    rest = "Kept as it is" if form.agent.plan else "Given to the agent"
    columns = [
        {
            "name": name,
            "samples": [row.get(name) for row in rows],
            "plan": (plan or {}).get(name, rest),
            "field": f"{COLUMN}{at}" if at < MOST_COLUMNS_ASKED else "",
            "meaning": form.data.get(f"{COLUMN}{at}", choices.columns.get(name, "")),
        }
        for at, name in enumerate(upload.columns)
    ]
    meanings = form.agent.meanings
    return asked | {
        "count": len(upload),
        "malformed": snapshot.malformed,
        "columns": columns,
        "meanings": meanings
        and [("", "Work it out"), *meanings.items(), (LEAVE_ALONE, "Leave it alone")],
        "has_a_plan": plan is not None,
        "encoding": snapshot.encoding,
        "accented": ", ".join(f"“{each}”" for each in values.decode(snapshot.accented_json)),
    }
