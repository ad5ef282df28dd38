"""The shared rules, on the store that needs no JVM."""

import pytest
from repository import repository
from rules import Rules

STORE = "pennon.feast.PennonOfflineStore"


class TestOnDuckDb(Rules):
    @pytest.fixture(params=["uri", "dir", "rest"])
    def repo(self, request, tmp_path):
        with repository(tmp_path, STORE, request.param) as repo:
            yield repo
