"""A Feast offline store on Lance tables.

Choose it in `feature_store.yaml` with `type: pennon.feast.PennonOfflineStore`, or
`pennon.feast.PennonSparkOfflineStore` to run on Spark.
"""

from typing import TYPE_CHECKING

from pennon.feast._source import LanceSource
from pennon.feast._storage import LanceLoggingDestination, SavedDatasetLanceStorage
from pennon.feast._store import PennonOfflineStore, PennonOfflineStoreConfig

__all__ = [
    "LanceLoggingDestination",
    "LanceSource",
    "PennonOfflineStore",
    "PennonOfflineStoreConfig",
    "SavedDatasetLanceStorage",
]

if TYPE_CHECKING:
    from pennon.feast._spark import PennonSparkOfflineStore as PennonSparkOfflineStore
    from pennon.feast._spark import PennonSparkOfflineStoreConfig as PennonSparkOfflineStoreConfig
else:

    def __getattr__(name):
        if name not in ("PennonSparkOfflineStore", "PennonSparkOfflineStoreConfig"):
            raise AttributeError(f"module 'pennon.feast' has no attribute {name!r}")
        from pennon.feast import _spark  # Only the Spark store needs pyspark.

        return getattr(_spark, name)
