import pytest

from tests.review.support import Circle, Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "review")


@pytest.fixture
def circle(desk):
    return Circle(desk)
