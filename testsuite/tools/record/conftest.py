"""Fixtures for the tests of what becomes of a recording's events."""
import pytest

from recordings import User
from traces import build_with_tracef


@pytest.fixture
def owner(public_folder):
    """Runs as whoever runs the tests."""
    user = User(public_folder, {})
    yield user
    user.run("destroy", "-a")


@pytest.fixture(scope="session")
def talker(public_folder):
    """targets/tools/messages.c, with tscript's tracef."""
    return build_with_tracef(public_folder / "talker")
