from types import SimpleNamespace

import pytest

from runs.engine import start
from tests.docs.examples import how_to
from tests.support.inline import finish
from tests.support.time import skip

pytestmark = pytest.mark.usefixtures("database")


def test_limits():
    statuses, keys = [429, 503, 200], []

    def post_text(to, key):
        keys.append(key)
        return SimpleNamespace(status=statuses.pop(0), retry_after=60, id=f"sent to {to}")

    how_to("limits", post_text=post_text, look_up_number=str.upper)
    run = start("remind", input={"customer": "ada"})
    for _ in range(2):
        assert finish(run).reason == "provider"
        skip(seconds=60)

    assert (finish(run).result, len(set(keys))) == ("sent to ADA", 1)
