project: shop
provider: local
registry: data/registry.db
online_store:
  type: sqlite
  path: data/online.db
offline_store:
  type: pennon.feast.PennonOfflineStore
entity_key_serialization_version: 3
