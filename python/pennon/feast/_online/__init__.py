"""The online store: each feature view's latest values, in a Lance table of its own."""
