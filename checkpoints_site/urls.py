from django.conf import settings
from django.contrib.auth import views as auth
from django.urls import include, path

from checkpoints_site import access
from checkpoints_site.sandbox import pages as demo
from runs.api import monitoring
from runs.api.errors import not_found
from runs.api.routes import api

urlpatterns = [
    path("", include("runs.pages.urls")),
    path("ledger/", include("ledger.pages.urls")),
    path("sign-in/", auth.LoginView.as_view(template_name="sign_in.html"), name="sign-in"),
    path("sign-out/", auth.LogoutView.as_view(), name="sign-out"),
    path(
        "password/",
        auth.PasswordChangeView.as_view(template_name="access/password.html", success_url="/"),
        name="password",
    ),
    path("people/", access.people, name="people"),
    path("people/<int:user_id>/", access.people, name="person"),
    path("tokens/", access.tokens, name="tokens"),
    path("tokens/<int:token_id>/revoke/", access.revoke, name="revoke"),
    path("log/", access.log, name="log"),
    path("api/", api.urls),
    path("api/<path:rest>", not_found, name="not-in-api"),
    path("health", monitoring.health, name="health"),
    path("metrics", monitoring.metrics, name="metrics"),
]

if settings.CHECKPOINTS_SANDBOX:
    urlpatterns += [
        path("demo/kill/<uuid:run_id>/", demo.kill_worker, name="demo-kill"),
        path("demo/more/", demo.more_runs, name="demo-more"),
        path("demo/mailbox/", demo.mailbox, name="demo-mailbox"),
    ]
