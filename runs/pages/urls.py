from django.urls import path

from runs.pages import (
    alerts,
    batch,
    buttons,
    entries,
    groups,
    home,
    lists,
    nights,
    report,
    run,
    start,
)

urlpatterns = [
    path("", home.home, name="home"),
    path("runs/", lists.run_list, name="runs"),
    path("runs/<uuid:run_id>/", run.run_page, name="run"),
    path("search/", lists.search, name="search"),
    path("stopped/", groups.group_page, name="group"),
    path("runs/<uuid:run_id>/steps/<int:step_id>/", run.step_page, name="step"),
    path("runs/<uuid:run_id>/thread/", run.thread_page, name="thread"),
    path("runs/<uuid:run_id>/note/", buttons.note, name="note"),
    path("runs/<uuid:run_id>/resume/", buttons.resume, name="resume"),
    path("runs/<uuid:run_id>/pause/", buttons.pause, name="pause"),
    path("runs/<uuid:run_id>/cancel/", buttons.cancel, name="cancel"),
    path("runs/<uuid:run_id>/outputs.<slug:form>", batch.download, {"which": "outputs"}, "outputs"),
    path(
        "runs/<uuid:run_id>/rejects.<slug:form>", batch.download, {"which": "rejects"}, "rejected"
    ),
    path("runs/<uuid:run_id>/rejects/", batch.rejects, name="rejects"),
    path("runs/<uuid:run_id>/rejects/rerun/", batch.retry_rejects, name="rerun"),
    path("runs/<uuid:run_id>/report.md", report.download, name="report"),
    path("start/", start.choose_agent, name="agents"),
    path("start/<path:agent>/", start.start_page, name="start"),
    path("nights/", nights.nights, name="nights"),
    path("nights/new/", nights.edit, name="new-schedule"),
    path("nights/<int:schedule_id>/", nights.nights, name="schedule"),
    path("nights/<int:schedule_id>/edit/", nights.edit, name="edit-schedule"),
    path("nights/<int:schedule_id>/act/", nights.act, name="night-act"),
    path("alerts/", alerts.alert_list, name="alerts"),
    path("ledger/<int:entry_id>/check/", entries.check, name="check"),
    path("ledger/<int:entry_id>/undo/", entries.undo, name="undo"),
    path("ledger/<int:entry_id>/release/<uuid:run_id>/", entries.release, name="release"),
]
