"""Feast's offline store on Spark, under the rules that it shares with the other."""

import pytest
from repository import repository
from rules import Rules

STORE = "pennon.feast.PennonSparkOfflineStore"


@pytest.fixture(autouse=True)
def session(spark, setting):
    # Feast changes this setting, which the other tests of the session should not feel.
    setting("spark.sql.parser.quotedRegexColumnNames", "true")


class TestOnSpark(Rules):
    @pytest.fixture(params=["uri", "rest"])
    def repo(self, request, tmp_path):
        with repository(tmp_path, STORE, request.param) as repo:
            yield repo
