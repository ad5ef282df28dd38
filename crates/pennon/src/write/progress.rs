//! Telling a caller how a long change is getting on.
//!
//! As with interrupts, the listener belongs to the thread, so one mechanism serves every change.

use std::{cell::RefCell, rc::Rc};

use crate::manifest::FragmentMetadata;

/// A step of a change.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Progress {
    /// How many of the rows that it must go through are written: those of new or changed columns,
    /// or of a compaction.
    Rows { done: u64, total: u64 },
    /// A new fragment's file is about to get rows.
    FragmentBegun(FragmentMetadata),
    /// It has them all. The change may still fail.
    FragmentWritten(FragmentMetadata),
}

type Listener = Option<Rc<dyn Fn(Progress)>>;

thread_local! {
    static LISTENER: RefCell<Listener> = const { RefCell::new(None) };
}

/// Runs `work`, and calls `listener` on this thread at each step of the changes that it makes.
pub fn with_progress<T>(listener: impl Fn(Progress) + 'static, work: impl FnOnce() -> T) -> T {
    struct Restore(Listener);
    impl Drop for Restore {
        fn drop(&mut self) {
            LISTENER.set(self.0.take());
        }
    }
    let _outer = Restore(LISTENER.replace(Some(Rc::new(listener))));
    work()
}

pub(crate) fn report(step: impl FnOnce() -> Progress) {
    if let Some(listener) = LISTENER.with_borrow(Clone::clone) {
        listener(step());
    }
}
