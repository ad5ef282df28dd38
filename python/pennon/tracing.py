"""Only the names of pylance's tracing, so that a call says what is missing."""

from pennon._arguments import unsupported

trace_to_chrome = capture_trace_events = unsupported("tracing")
