import io
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

PASSWORD = " a long pass phrase "


@pytest.fixture
def adduser(database, monkeypatch):
    def add(*arguments, password=PASSWORD):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{password}\n"))
        call_command("adduser", *arguments)

    return add


@pytest.mark.parametrize(("role", "status"), [([], 403), (["--role", "admin"], 200)])
def test_a_new_user_signs_in_and_may_amend_only_as_an_admin(adduser, client, role, status):
    adduser("ada", *role)
    client.post("/sign-in/", {"username": "ada", "password": PASSWORD})
    assert client.get("/ledger/").status_code == 200
    assert client.get("/ledger/enter/").status_code == status


@pytest.mark.parametrize(
    ("name", "password", "problem"),
    [
        ("ada", PASSWORD, "already exists"),
        ("Ada", PASSWORD, "already exists: ada"),
        ("\uff41\uff44\uff41", PASSWORD, "already exists: ada"),
        ("a b", PASSWORD, "valid username"),
        ("", PASSWORD, "Give a username"),
        ("bo", "", "short"),
        ("bo", "12345678", "common"),
    ],
)
def test_a_bad_name_or_password_adds_nobody(adduser, name, password, problem):
    adduser("ada")
    with pytest.raises(CommandError, match=problem):
        adduser(name, password=password)
    assert User.objects.count() == 1


@pytest.mark.parametrize(
    ("password", "problem"), [("bartholomew", "too similar"), ("80417729356", "entirely numeric")]
)
def test_a_password_that_0_1_0_took_is_refused_at_a_terminal_and_a_script_is_warned(
    adduser, monkeypatch, capsys, password, problem
):
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr("getpass.getpass", lambda *prompt: password)
    with pytest.raises(CommandError, match=problem):
        call_command("adduser", "bartholomew")

    adduser("bartholomew", password=password)
    said = capsys.readouterr()
    assert (said.out, problem in said.err) == ("Added bartholomew, with the role operator.\n", True)
    assert User.objects.get().check_password(password)
