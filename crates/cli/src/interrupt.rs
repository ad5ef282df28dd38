//! Ctrl-C. It ends the process at once, until there are files of ours to remove first.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use pennon::{Error, ErrorKind, Result};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

static STOP: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// From now on a first signal asks the work to stop, and a second ends the process.
pub(crate) fn defer() {
    STOP.get_or_init(|| {
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // Without handlers the signal still ends the process, which is safe for the table.
            let _ = flag::register_conditional_shutdown(signal, 130, stop.clone())
                .and_then(|_| flag::register(signal, stop.clone()));
        }
        stop
    });
}

pub(crate) fn requested() -> bool {
    STOP.get().is_some_and(|stop| stop.load(Ordering::Relaxed))
}

pub(crate) fn check() -> Result<()> {
    if requested() { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
}
