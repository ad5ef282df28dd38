project: shop
provider: local
registry: data/registry.db
online_store:
  type: pennon.feast.PennonOnlineStore
  path: data/online
batch_engine:
  type: pennon.feast.PennonComputeEngine
offline_store:
  type: pennon.feast.PennonOfflineStore
entity_key_serialization_version: 3
