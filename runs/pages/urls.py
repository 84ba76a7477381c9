from django.urls import path

from runs.pages import buttons, entries, lists, run

urlpatterns = [
    path("", lists.home, name="home"),
    path("runs/", lists.run_list, name="runs"),
    path("runs/<uuid:run_id>/", run.run_page, name="run"),
    path("runs/<uuid:run_id>/resume/", buttons.resume, name="resume"),
    path("runs/<uuid:run_id>/pause/", buttons.pause, name="pause"),
    path("runs/<uuid:run_id>/cancel/", buttons.cancel, name="cancel"),
    path("ledger/<int:entry_id>/check/", entries.check, name="check"),
    path("ledger/<int:entry_id>/undo/", entries.undo, name="undo"),
    path("ledger/<int:entry_id>/release/<uuid:run_id>/", entries.release, name="release"),
]
