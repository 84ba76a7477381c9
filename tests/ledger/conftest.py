import pytest
from django.contrib.auth.models import User
from django.test import Client

from checkpoints_site.roles import give_role


@pytest.fixture
def admin(database):
    user, client = User.objects.create_user("ada"), Client()
    give_role(user, "admin")
    client.force_login(user)
    return client
