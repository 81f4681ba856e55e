import pytest

from tests.cli.test_predict import COLOURS, paint


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for name, colour in COLOURS.items():
        for number in range(20):
            paint(root / name / f"{number}.jpg", colour, number)
    return root
