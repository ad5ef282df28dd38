//! JNI bindings of Pennon.
