from pathlib import Path

import pytest
from api.interface import interface

RELEASES = sorted((Path(__file__).parents[1] / "data").glob("interface-*.txt"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_released_name_argument_default_and_flag_is_still_there(release):
    assert sorted(set(release.read_text().splitlines()) - set(interface())) == []
