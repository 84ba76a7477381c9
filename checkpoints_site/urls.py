from django.conf import settings
from django.contrib.auth import views as auth
from django.urls import include, path

from checkpoints_site.sandbox import pages as demo

urlpatterns = [
    path("", include("runs.pages.urls")),
    path("ledger/", include("ledger.pages.urls")),
    path("sign-in/", auth.LoginView.as_view(template_name="sign_in.html"), name="sign-in"),
    path("sign-out/", auth.LogoutView.as_view(), name="sign-out"),
]

if settings.CHECKPOINTS_SANDBOX:
    urlpatterns += [
        path("demo/kill/<uuid:run_id>/", demo.kill_worker, name="demo-kill"),
        path("demo/more/", demo.more_runs, name="demo-more"),
        path("demo/mailbox/", demo.mailbox, name="demo-mailbox"),
    ]
