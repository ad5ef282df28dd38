//! Stopping long calls early.
//!
//! The check belongs to the calling thread rather than to an options struct, so that one
//! mechanism serves every operation, and so that it runs where Python handles signals.

use std::{
    cell::RefCell,
    rc::Rc,
    time::{Duration, Instant},
};

use crate::{Error, ErrorKind, Result};

/// How often a check is asked, at most. Asking may be dear: Python must take its lock.
pub(crate) const INTERVAL: Duration = Duration::from_millis(50);

struct Watch {
    should_stop: Rc<dyn Fn() -> bool>,
    asked: Instant,
    /// Since when the answer has been to stop.
    stopped: Option<Instant>,
}

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

/// Runs `work`, during which this library's long calls ask `should_stop` on this thread, about
/// twenty times a second. If it answers true, the call fails with [`ErrorKind::Interrupted`]
/// and leaves the table as it was. Only a commit that storage has not answered within a second
/// fails with [`ErrorKind::Unconfirmed`] instead.
pub fn interruptible<T>(should_stop: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Watch>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCH.set(self.0.take());
        }
    }
    pennon_store::set_interrupt_check(stopped_for);
    let watch = Watch { should_stop: Rc::new(should_stop), asked: Instant::now(), stopped: None };
    let _outer = Restore(WATCH.replace(Some(watch)));
    work()
}

/// Fails if the caller wants to stop. Cheap enough for every turn of a loop over batches.
pub(crate) fn check() -> Result<()> {
    ask(INTERVAL)
}

/// Like [`check`], however recently it asked: for the last moment before a commit.
pub(crate) fn check_now() -> Result<()> {
    ask(Duration::ZERO)
}

/// Waits a random part of `longest`, so that rivals do not all try again at once.
pub(crate) fn back_off(longest: Duration) -> Result<()> {
    let share = f64::from(uuid::Uuid::new_v4().as_fields().0) / f64::from(u32::MAX);
    let (began, time) = (Instant::now(), longest.mul_f64(share));
    while let Some(left) = time.checked_sub(began.elapsed()) {
        std::thread::sleep(left.min(INTERVAL));
        check()?;
    }
    Ok(())
}

fn ask(interval: Duration) -> Result<()> {
    let due = WATCH.with_borrow_mut(|watch| {
        let watch = watch.as_mut().filter(|watch| watch.asked.elapsed() >= interval)?;
        watch.asked = Instant::now();
        Some(watch.should_stop.clone())
    });
    let Some(stop) = due.map(|should_stop| should_stop()) else { return Ok(()) };
    WATCH.with_borrow_mut(|watch| {
        let Some(Watch { stopped, .. }) = watch else { return };
        *stopped = stop.then(|| stopped.unwrap_or_else(Instant::now));
    });
    if stop { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
}

/// How long ago the caller asked to stop, if it has.
fn stopped_for() -> Option<Duration> {
    check_now().err()?;
    WATCH.with_borrow(|watch| Some(watch.as_ref()?.stopped?.elapsed()))
}
