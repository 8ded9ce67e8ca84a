import pytest
from operator_side import Operator


@pytest.fixture(scope="session", autouse=True)
def _scratch_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def operator(tmp_path_factory):
    return Operator(tmp_path_factory.mktemp("operator"))
