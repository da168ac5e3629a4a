import pytest
from installed import lay_out


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("prefix"))
