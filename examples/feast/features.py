"""Products, each with a price, a title and an embedding, in a table that the first push creates."""

from datetime import timedelta

import pyarrow as pa
from feast import Entity, FeatureView, Field, PushSource, ValueType
from feast.types import Array, Float32, Float64, String

from pennon.feast import LanceSource

product = Entity(name="product", join_keys=["product_id"], value_type=ValueType.INT64)

history = LanceSource(
    name="product_history",
    uri="data/products.lance",
    timestamp_field="event_timestamp",
    schema=pa.schema(
        {
            "product_id": pa.int64(),
            "event_timestamp": pa.timestamp("us", "UTC"),
            "price": pa.float64(),
            "title": pa.string(),
            "embedding": pa.list_(pa.float32(), 4),
        }
    ),
)

updates = PushSource(name="product_updates", batch_source=history)

products = FeatureView(
    name="products",
    entities=[product],
    ttl=timedelta(days=7),
    schema=[
        Field(name="price", dtype=Float64),
        Field(name="title", dtype=String),
        Field(name="embedding", dtype=Array(Float32), vector_length=4, vector_index=True),
    ],
    source=updates,
)
