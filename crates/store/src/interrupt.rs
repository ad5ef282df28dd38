//! Giving up a wait for the network when the caller wants to stop.

use std::{sync::OnceLock, time::Duration};

static CHECK: OnceLock<fn() -> Option<Duration>> = OnceLock::new();

/// Names the function that a thread asks, ten times a second while it waits for the network, how
/// long ago it was told to stop, if it was. Only the first call counts.
pub fn set_interrupt_check(check: fn() -> Option<Duration>) {
    CHECK.get_or_init(|| check);
}

/// How long ago this thread was told to stop, if it was.
pub fn interrupted_for() -> Option<Duration> {
    CHECK.get().and_then(|check| check())
}
