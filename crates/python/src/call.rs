//! How Python calls the library: without the GIL, open to Ctrl-C, and with errors as exceptions.

use std::{
    cell::RefCell,
    error::Error as _,
    iter::successors,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use pennon::{Error, ErrorKind};
use pyo3::{prelude::*, types::PyType};

use crate::exit;

thread_local! {
    /// What a signal handler or a callback raised while this thread was inside the library.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs `work` while other Python threads run.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> pennon::Result<T> + Send,
) -> PyResult<T> {
    let inside = exit::enter(py);
    let outcome =
        py.detach(|| catch_unwind(AssertUnwindSafe(|| pennon::interruptible(signalled, work))));
    drop(inside);
    let _inside = exit::enter(py); // Work that the shutdown interrupted raises nothing.
    match (RAISED.take(), outcome) {
        (Some(raised), Ok(Err(error))) if error.kind() == ErrorKind::Unconfirmed => {
            raised.set_cause(py, Some(exception(py, &error)));
            Err(raised)
        }
        (Some(raised), _) => Err(raised),
        (None, Ok(result)) => result.map_err(|error| exception(py, &error)),
        (None, Err(panic)) => {
            let text = pennon::panic_text(&*panic);
            Err(named(
                py,
                "PennonError",
                format!("Pennon panicked, which is a bug; please report it: {text}"),
            ))
        }
    }
}

/// For [`detached`] work: waits its turn behind a thread that may be waiting for storage.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> pennon::Result<MutexGuard<'_, T>> {
    loop {
        match mutex.try_lock_for(Duration::from_millis(50)) {
            Some(guard) => return Ok(guard),
            None if signalled() => return Err(Error::new(ErrorKind::Interrupted, "interrupted")),
            None => {}
        }
    }
}

/// Once true it stays so until the call ends, so that tidying up is not waited for without end.
fn signalled() -> bool {
    if exit::is_stopping() || RAISED.with_borrow(Option::is_some) {
        return true;
    }
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}

/// Stops the [`detached`] work of this thread, as a signal would, and has it raise `raised`.
pub(crate) fn raise_soon(raised: PyErr) {
    RAISED.with_borrow_mut(|first| _ = first.get_or_insert(raised));
}

/// Wraps what the caller's stream or function raised, for [`exception`] to raise again.
pub(crate) fn raised_by_caller(raised: PyErr) -> Error {
    Error::caused_by(ErrorKind::Input, raised)
}

/// The exception for `error`.
pub(crate) fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let mut causes = successors(error.source(), |&cause| cause.source());
    if let Some(raised) = causes.find_map(|cause| cause.downcast_ref::<PyErr>()) {
        return raised.clone_ref(py);
    }
    let class = match error.kind() {
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::AlreadyExists => "AlreadyExistsError",
        ErrorKind::Invalid | ErrorKind::Overflow | ErrorKind::Input => "InvalidInputError",
        ErrorKind::SchemaMismatch => "SchemaMismatchError",
        ErrorKind::OutOfRange => "OutOfRangeError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Conflict => "CommitConflictError",
        ErrorKind::RetryableConflict => "RetryableConflictError",
        ErrorKind::Unconfirmed => "UnconfirmedCommitError",
        ErrorKind::Corrupt => "CorruptionError",
        _ => "PennonError",
    };
    named(py, class, error.to_string())
}

/// An exception of a class in `pennon.errors`.
pub(crate) fn named(py: Python<'_>, class: &str, message: String) -> PyErr {
    let _inside = exit::enter(py);
    let class = py.import("pennon.errors").and_then(|errors| errors.getattr(class));
    match class.and_then(|class| Ok(class.cast_into::<PyType>()?)) {
        Ok(class) => PyErr::from_type(class, message),
        Err(missing) => missing,
    }
}
