from django.urls import path

from runs.pages import buttons, lists, run

urlpatterns = [
    path("", lists.home, name="home"),
    path("runs/", lists.run_list, name="runs"),
    path("runs/<uuid:run_id>/", run.run_page, name="run"),
    path("runs/<uuid:run_id>/resume/", buttons.resume, name="resume"),
    path("runs/<uuid:run_id>/pause/", buttons.pause, name="pause"),
    path("runs/<uuid:run_id>/cancel/", buttons.cancel, name="cancel"),
]
