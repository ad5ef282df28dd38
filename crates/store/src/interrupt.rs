//! Giving up a wait for the network when the caller wants to stop.

use std::sync::OnceLock;

static CHECK: OnceLock<fn() -> bool> = OnceLock::new();

/// Names the function that a thread asks, ten times a second while it waits for the network,
/// whether to give up. Only the first call counts. A conditional put is never given up.
pub fn set_interrupt_check(check: fn() -> bool) {
    CHECK.get_or_init(|| check);
}

#[cfg(feature = "cloud")]
pub(crate) fn is_interrupted() -> bool {
    CHECK.get().is_some_and(|check| check())
}
