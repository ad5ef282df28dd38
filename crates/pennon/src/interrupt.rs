//! Stopping long calls early.
//!
//! Tokens belong to a thread rather than to an options struct, so that one mechanism serves every
//! operation. Work that a thread hands to the pool carries that thread's tokens.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use crate::{Error, ErrorKind, Result};

/// How often a caller's function is asked, at most. Asking may be dear: Python must take its lock.
pub(crate) const INTERVAL: Duration = Duration::from_millis(50);

/// Lets any thread stop the calls that another makes, and the work that they have handed out.
#[derive(Debug, Clone, Default)]
pub struct CancelToken(Arc<OnceLock<Instant>>);

impl CancelToken {
    pub fn new() -> Self {
        Self::default()
    }

    /// Cannot be undone.
    pub fn cancel(&self) {
        self.0.get_or_init(Instant::now);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.get().is_some()
    }

    /// Runs `work`. Once this is cancelled, the library's long calls in it fail with
    /// [`ErrorKind::Interrupted`] and leave the table as it was. Only a commit that storage has not
    /// answered within a second fails with [`ErrorKind::Unconfirmed`] instead.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut watch = WATCH.with_borrow(Watch::clone);
        watch.tokens.push(self.clone());
        watch.run(work)
    }
}

/// Like [`CancelToken::run`], with a token that is cancelled when `should_stop` answers true. That
/// is asked on this thread, about twenty times a second.
pub fn interruptible<T>(should_stop: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    let (asked, token) = (Cell::new(Instant::now()), RefCell::default());
    let question = Some(Rc::new(Question { asked, token, should_stop }) as Rc<Question>);
    Watch { tokens: WATCH.with_borrow(|outer| outer.tokens.clone()), question }.run(work)
}

/// A caller's function, and the token that carries its answer to other threads.
struct Question<F: ?Sized = dyn Fn() -> bool> {
    asked: Cell<Instant>,
    token: RefCell<CancelToken>,
    should_stop: F,
}

/// What may stop a thread.
#[derive(Clone)]
struct Watch {
    tokens: Vec<CancelToken>,
    question: Option<Rc<Question>>,
}

thread_local! {
    static WATCH: RefCell<Watch> =
        const { RefCell::new(Watch { tokens: Vec::new(), question: None }) };
}

impl Watch {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Watch);
        impl Drop for Restore {
            fn drop(&mut self) {
                WATCH.with_borrow_mut(|inner| std::mem::swap(inner, &mut self.0));
            }
        }
        pennon_store::set_interrupt_check(|| Some(cancelled_at(Duration::ZERO)?.elapsed()));
        let _outer = Restore(WATCH.replace(self));
        work()
    }
}

/// `work`, to be run on another thread, where this thread's tokens and `own` stop it.
pub(crate) fn handed_over(own: CancelToken, work: impl FnOnce() + Send) -> impl FnOnce() + Send {
    let tokens = WATCH.with_borrow(|Watch { tokens, question }| {
        let asked = question.as_ref().map(|question| question.token.borrow().clone());
        tokens.iter().cloned().chain(asked).chain([own]).collect()
    });
    move || Watch { tokens, question: None }.run(work)
}

/// Fails if the caller wants to stop. Cheap enough for every turn of a loop over batches.
pub(crate) fn check() -> Result<()> {
    unless_cancelled(INTERVAL)
}

/// Like [`check`], however recently it asked: for the last moment before a commit.
pub(crate) fn check_now() -> Result<()> {
    unless_cancelled(Duration::ZERO)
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

fn unless_cancelled(interval: Duration) -> Result<()> {
    match cancelled_at(interval) {
        Some(_) => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
        None => Ok(()),
    }
}

/// When this thread was told to stop, if it was. Its function is asked once in `interval`.
fn cancelled_at(interval: Duration) -> Option<Instant> {
    let (cancelled, question) = WATCH.with_borrow(|Watch { tokens, question }| {
        (tokens.iter().find_map(|token| token.0.get().copied()), question.clone())
    });
    cancelled.or_else(|| {
        let Question { asked, token, should_stop } = &*question?;
        let was_cancelled = token.borrow().is_cancelled();
        if was_cancelled || asked.get().elapsed() >= interval {
            asked.set(Instant::now());
            match should_stop() {
                true => token.borrow().cancel(),
                false if was_cancelled => drop(token.take()),
                false => {}
            }
        }
        token.borrow().0.get().copied()
    })
}
