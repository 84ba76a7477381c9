import pytest

from tests.chaos.guards import GUARDS, copy_without


@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_is_taken_out_where_it_stands_and_missed_where_it_does_not(guard, tmp_path):
    copy_without(guard, tmp_path / "once")
    with pytest.raises(LookupError, match=f"Can't take out the {guard}"):
        copy_without(guard, tmp_path / "twice", product=tmp_path / "once")
