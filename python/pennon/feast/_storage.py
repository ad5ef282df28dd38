"""Lance tables as the places where Feast keeps saved datasets and logged features."""

from __future__ import annotations

import json
from typing import Any

from feast.data_source import DataSource
from feast.feature_logging import LoggingDestination
from feast.protos.feast.core.DataSource_pb2 import DataSource as DataSourceProto
from feast.protos.feast.core.FeatureService_pb2 import LoggingConfig as LoggingConfigProto
from feast.protos.feast.core.SavedDataset_pb2 import SavedDatasetStorage as StorageProto
from feast.saved_dataset import SavedDatasetStorage

from pennon.feast._address import Address
from pennon.feast._source import LanceSource


class SavedDatasetLanceStorage(Address, SavedDatasetStorage):
    """Where to save a dataset, addressed as a `LanceSource` is.

    Saving sets `saved_version` and tags it, so that the dataset outlives overwrites and cleanups.
    """

    # The registry keeps this path for good. There is no `_proto_attr_name` on purpose: it would
    # claim the `custom_storage` slot, and make other stores' older records ambiguous.
    __module__ = "pennon.feast"

    def __init__(self, **address: Any) -> None:
        Address.__init__(self, **address)
        self.saved_version: int | None = None

    def to_proto(self) -> StorageProto:
        options = {"address": self.arguments(), "saved_version": self.saved_version}
        configuration = json.dumps(options, sort_keys=True).encode()
        return self._custom_storage_proto(
            DataSourceProto.CustomSourceOptions(configuration=configuration)
        )

    @staticmethod
    def from_proto(storage_proto: StorageProto) -> SavedDatasetLanceStorage:
        options = json.loads(storage_proto.custom_storage.configuration)
        storage = SavedDatasetLanceStorage(**options["address"])
        storage.saved_version = options["saved_version"]
        return storage

    def to_data_source(self) -> LanceSource:
        pin: dict[str, Any] = {"version": self.saved_version} if self.saved_version else {}
        return LanceSource(**self.arguments() | pin)

    @staticmethod
    def from_data_source(data_source: DataSource) -> SavedDatasetLanceStorage:
        if not isinstance(data_source, LanceSource):
            raise TypeError(f"expected a pennon.feast.LanceSource, not {type(data_source)}")
        return SavedDatasetLanceStorage(**data_source.arguments())


class LanceLoggingDestination(Address, LoggingDestination):
    """Where a feature service logs what it served, addressed as a `LanceSource` is."""

    __module__ = "pennon.feast"
    _proto_kind = "pennon.feast.LanceLoggingDestination"

    def to_proto(self) -> LoggingConfigProto:
        config = {"address": json.dumps(self.arguments(), sort_keys=True)}
        custom = LoggingConfigProto.CustomDestination(kind=self._proto_kind, config=config)
        return LoggingConfigProto(custom_destination=custom)

    @classmethod
    def from_proto(cls, config_proto: LoggingConfigProto) -> LanceLoggingDestination:
        return cls(**json.loads(config_proto.custom_destination.config["address"]))

    def to_data_source(self) -> LanceSource:
        return LanceSource(**self.arguments())
