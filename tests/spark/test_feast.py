"""Feast's offline store on Spark, under the rules that it shares with the other."""

import pytest
from feast.infra.data_sources.contrib.lance.lance_source import LanceSource
from repository import frame, repository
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


def test_feasts_own_source_is_monitored(tmp_path):
    with repository(tmp_path, STORE, "uri") as repo:
        rows = frame(1, 2, 6)
        source = LanceSource(uri=repo.write(rows).uri, timestamp_field="event_timestamp")
        offline, config = repo.store._get_provider().offline_store, repo.store.config
        columns = [("price", "numeric")]
        (price,) = offline.compute_monitoring_metrics(config, source, columns, "event_timestamp")
        assert (price["row_count"], price["mean"]) == (3, 3)
        latest = offline.get_monitoring_max_timestamp(config, source, "event_timestamp")
        assert latest == rows["event_timestamp"][0]
