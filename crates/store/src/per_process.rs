//! State that a forked child does not inherit.
//!
//! A child has only the thread that forked. A lock that another thread held stays locked for
//! ever, and a pool has no workers, so the child leaves the parent's value alone and makes its own.

use std::{
    convert::Infallible,
    marker::PhantomData,
    process, ptr,
    sync::atomic::{AtomicPtr, Ordering},
};

/// Asking the kernel each time took a fifth of a lookup by key.
#[cfg(unix)]
fn process_id() -> u32 {
    use std::sync::atomic::AtomicU32;

    static KNOWN: AtomicU32 = AtomicU32::new(0);
    extern "C" fn in_child() {
        KNOWN.store(process::id(), Ordering::Relaxed);
    }
    match KNOWN.load(Ordering::Acquire) {
        0 => {
            // SAFETY: the handler only calls `getpid` and stores to an atomic, both of which a
            // forked child may do. Threads that race here register it twice, which is harmless.
            if unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0 {
                KNOWN.store(process::id(), Ordering::Release);
            }
            process::id()
        }
        id => id,
    }
}

#[cfg(not(unix))]
fn process_id() -> u32 {
    process::id()
}

/// A lazily made value, made again after each `fork`. Getting it takes no lock.
pub struct PerProcess<T> {
    current: AtomicPtr<(u32, T)>,
    /// Makes this `Send` and `Sync` only when `T` is both.
    owns: PhantomData<std::sync::Arc<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    /// This process's value. Of threads that race to make it, all but one drop theirs.
    pub fn get_or(&self, make: impl Fn() -> T) -> &T {
        let Ok(value) = self.get_or_try::<Infallible>(|| Ok(make()));
        value
    }

    /// The same for a value that may fail to be made.
    pub(crate) fn get_or_try<E>(&self, make: impl Fn() -> Result<T, E>) -> Result<&T, E> {
        let id = process_id();
        loop {
            let seen = self.current.load(Ordering::Acquire);
            // SAFETY: a published pointer came from a box that is freed only by `drop`; one that
            // is replaced is leaked. No safe cell can be replaced without a lock.
            if let Some((owner, value)) = unsafe { seen.as_ref() }
                && *owner == id
            {
                return Ok(value);
            }
            let made = Box::into_raw(Box::new((id, make()?)));
            let swap =
                self.current.compare_exchange(seen, made, Ordering::AcqRel, Ordering::Acquire);
            if swap.is_err() {
                // SAFETY: `made` was never published.
                drop(unsafe { Box::from_raw(made) });
            }
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Default> PerProcess<T> {
    pub fn get(&self) -> &T {
        self.get_or(T::default)
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        // SAFETY: the pointer is null or came from a box, which nothing borrows any more.
        if unsafe { current.as_ref() }.is_some_and(|(owner, _)| *owner == process_id()) {
            // SAFETY: as above. A parent's value may be half changed, so it is not dropped.
            drop(unsafe { Box::from_raw(current) });
        }
    }
}
