//! Python bindings of Pennon.
