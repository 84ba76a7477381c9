import pytest

from tests.support.routes import as_a


@pytest.fixture
def admin(database):
    return as_a("admin", "ada")
