import pytest


@pytest.fixture
def flavour(request):
    return "stock" if request.config.getoption("--stock") else "debug"
