"""Pushes features, saves a training set, serves and searches them. Run `feast apply` first."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

import pandas as pd
from feast import FeatureStore
from feast.data_source import PushMode

from pennon.feast import SavedDatasetLanceStorage

FEATURES = ["products:price", "products:embedding"]
START = datetime(2025, 1, 1, tzinfo=timezone.utc)


def updates(day: int) -> pd.DataFrame:
    """What changed on one day: three products' prices and embeddings."""
    return pd.DataFrame(
        {
            "product_id": [1, 2, 3],
            "event_timestamp": START + timedelta(days=day),
            "price": [10.0 * product + day for product in (1, 2, 3)],
            "title": ["Brass ship's bell", "Signal flags", "Flag halyard"],
            "embedding": [[product, day, 0.5, 0.25] for product in (1, 2, 3)],
        }
    )


def orders() -> pd.DataFrame:
    """The events to train on. One is of an unknown product, and one is past the view's `ttl`."""
    times = [START + timedelta(hours=hours) for hours in (12, 36, 60, 60, 500)]
    return pd.DataFrame({"product_id": [1, 2, 3, 4, 1], "event_timestamp": times})


def main() -> None:
    store = FeatureStore(str(Path(__file__).parent))
    for day in range(3):
        store.push("product_updates", updates(day), to=PushMode.OFFLINE)

    training = store.get_historical_features(orders(), FEATURES)
    storage = SavedDatasetLanceStorage(uri="data/training.lance")
    saved = store.create_saved_dataset(training, "training", storage, allow_overwrite=True)
    print(saved.to_df())

    store.materialize(START, START + timedelta(days=3))
    print(store.get_online_features(FEATURES, [{"product_id": 2}]).to_dict())

    found = store.retrieve_online_documents_v2(
        ["products:title"], top_k=2, query=[3, 2, 0.5, 0.25], query_string="flag halyard"
    )
    print(found.to_dict()["title"])


if __name__ == "__main__":
    main()
