import io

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
    [("ada", PASSWORD, "already exists"), ("a b", PASSWORD, "valid username"), ("bo", "", "short")],
)
def test_a_bad_name_or_password_adds_nobody(adduser, name, password, problem):
    adduser("ada")
    with pytest.raises(CommandError, match=problem):
        adduser(name, password=password)
    assert User.objects.count() == 1
