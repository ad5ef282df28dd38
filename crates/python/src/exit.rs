//! Letting the interpreter exit while daemon threads are in this module.
//!
//! Before 3.14, CPython ends a daemon thread that asks for the GIL during its shutdown by unwinding
//! the thread's stack, which aborts the process if there are Rust frames on it. pyarrow lets go of
//! the GIL in nearly every call. So just before the shutdown, calls under way are interrupted and
//! waited for, and their threads then sleep for good, as they would from 3.14 on.

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use pyo3::{prelude::*, types::IntoPyDict};

/// How long to wait for a call that is stuck in the user's own stream or function.
const PATIENCE: Duration = Duration::from_secs(2);

static STOPPING: AtomicBool = AtomicBool::new(false);
static STOPPED: AtomicBool = AtomicBool::new(false);
/// The number of [`Inside`] values in the process.
static INSIDE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Those of this thread.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static SHUTS_DOWN: Cell<bool> = const { Cell::new(false) };
}

/// Holds the shutdown up. Have one wherever Python is called or the GIL let go.
#[must_use]
pub(crate) struct Inside(());

/// Never returns on a thread that the shutdown has overtaken.
pub(crate) fn enter(py: Python<'_>) -> Inside {
    if is_stopping() && (DEPTH.get() == 0 || STOPPED.load(SeqCst)) {
        py.detach(sleep_for_good);
    }
    DEPTH.set(DEPTH.get() + 1);
    INSIDE.fetch_add(1, SeqCst);
    Inside(())
}

impl Drop for Inside {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        INSIDE.fetch_sub(1, SeqCst);
    }
}

/// Whether this thread's work is to end, because another is shutting the interpreter down.
pub(crate) fn is_stopping() -> bool {
    STOPPING.load(SeqCst) && !SHUTS_DOWN.get()
}

/// `Python::attach`, for calling back from work that has let go of the GIL.
pub(crate) fn attach<T>(work: impl FnOnce(Python<'_>) -> T) -> T {
    if is_stopping() && STOPPED.load(SeqCst) {
        sleep_for_good();
    }
    Python::attach(work)
}

fn sleep_for_good() {
    loop {
        thread::park();
    }
}

/// An exit handler that acts only as it is dropped, which is after all the others have run: they
/// may need the threads.
#[pyclass(frozen)]
struct Handler {
    was_called: AtomicBool,
}

#[pymethods]
impl Handler {
    fn __call__(&self) {
        self.was_called.store(true, SeqCst);
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // A forked child may clear its handlers without exiting.
        if !self.was_called.load(SeqCst) {
            return;
        }
        SHUTS_DOWN.set(true);
        STOPPING.store(true, SeqCst);
        let began = Instant::now();
        while INSIDE.load(SeqCst) > DEPTH.get() && began.elapsed() < PATIENCE {
            Python::attach(|py| py.detach(|| thread::sleep(Duration::from_millis(1))));
        }
        STOPPED.store(true, SeqCst);
    }
}

/// A forked child has only the thread that forked.
#[pyfunction]
fn forget_other_threads() {
    INSIDE.store(DEPTH.get(), SeqCst);
}

pub(crate) fn install(py: Python<'_>) -> PyResult<()> {
    py.import("atexit")?.call_method1("register", (Handler { was_called: false.into() },))?;
    if let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? {
        let hooks = [("after_in_child", wrap_pyfunction!(forget_other_threads, py)?)];
        register.call((), Some(&hooks.into_py_dict(py)?))?;
    }
    Ok(())
}
