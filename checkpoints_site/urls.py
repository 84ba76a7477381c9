from django.conf import settings
from django.contrib.auth import views as auth
from django.urls import include, path

from checkpoints_site import people
from checkpoints_site.sandbox import pages as demo

urlpatterns = [
    path("", include("runs.urls")),
    path("sign-in/", auth.LoginView.as_view(template_name="site/sign_in.html"), name="sign-in"),
    path("sign-out/", auth.LogoutView.as_view(), name="sign-out"),
    path(
        "password/",
        auth.PasswordChangeView.as_view(template_name="site/password.html", success_url="/"),
        name="password",
    ),
    path("people/", people.people, name="people"),
    path("people/<int:user_id>/", people.people, name="person"),
]

if settings.CHECKPOINTS_SANDBOX:
    urlpatterns += [
        path("demo/kill/<uuid:run_id>/", demo.kill_worker, name="demo-kill"),
        path("demo/more/", demo.more_runs, name="demo-more"),
        path("demo/mailbox/", demo.mailbox, name="demo-mailbox"),
    ]
