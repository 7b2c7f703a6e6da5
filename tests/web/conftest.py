import pytest

from tests.web.chromium import chromium


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser
