import pytest

from lab import dropin


@pytest.fixture
def on():
    dropin.enable(force=True)
    yield
    dropin.disable()
