from django.conf import settings
from django.contrib.auth import views as auth
from django.urls import include, path

from checkpoints_site import password, people, signin
from checkpoints_site.sandbox import pages as demo

urlpatterns = [
    path("", include("runs.urls")),
    path("sign-in/", auth.LoginView.as_view(template_name="site/sign_in.html"), name="sign-in"),
    path("sign-out/", signin.sign_out, name="sign-out"),
    path("password/", password.change, name="password"),
    path("people/", people.people, name="people"),
    path("people/<int:user_id>/", people.people, name="person"),
]

if settings.CHECKPOINTS_SANDBOX:
    urlpatterns += [
        path("demo/kill/<uuid:run_id>/", demo.kill_worker, name="demo-kill"),
        path("demo/more/", demo.more_runs, name="demo-more"),
        path("demo/mailbox/", demo.mailbox, name="demo-mailbox"),
    ]
