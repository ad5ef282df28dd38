"""Feast's offline and online stores, on Lance tables.

Choose them in `feature_store.yaml` with `type: pennon.feast.PennonOfflineStore` (or
`PennonSparkOfflineStore`, to run on Spark) and `type: pennon.feast.PennonOnlineStore`.
"""

from typing import TYPE_CHECKING

from pennon.feast._online.engine import PennonComputeEngine, PennonComputeEngineConfig
from pennon.feast._online.store import PennonOnlineStore, PennonOnlineStoreConfig
from pennon.feast._source import LanceSource
from pennon.feast._storage import LanceLoggingDestination, SavedDatasetLanceStorage
from pennon.feast._store import PennonOfflineStore, PennonOfflineStoreConfig

__all__ = [
    "LanceLoggingDestination",
    "LanceSource",
    "PennonComputeEngine",
    "PennonComputeEngineConfig",
    "PennonOfflineStore",
    "PennonOfflineStoreConfig",
    "PennonOnlineStore",
    "PennonOnlineStoreConfig",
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
