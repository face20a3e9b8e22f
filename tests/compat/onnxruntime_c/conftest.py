import pytest
from ort_client import OURS, THEIRS, Api


@pytest.fixture(scope="session")
def ours():
    return Api(OURS)


@pytest.fixture(scope="session")
def theirs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")
        return Api(THEIRS)


@pytest.fixture(params=["ours", "theirs"])
def api(request):
    """Each library in turn."""
    return request.getfixturevalue(request.param)
