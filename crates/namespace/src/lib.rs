//! Lance namespaces: table names to locations.
