//! Working buffers that each thread reuses, so that decoding a chunk allocates nothing.

use std::cell::RefCell;

use crate::bytes::ByteBuf;

/// A buffer that has grown past this is freed, not kept.
const MOST_KEPT: usize = 1 << 20;

thread_local! {
    static SPARE: RefCell<Vec<ByteBuf>> = const { RefCell::new(Vec::new()) };
}

/// Calls `work` with an empty buffer. Calls may nest.
#[inline]
pub(crate) fn with<R>(work: impl FnOnce(&mut ByteBuf) -> R) -> R {
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    let result = work(&mut buffer);
    buffer.clear();
    if buffer.room() <= MOST_KEPT {
        SPARE.with_borrow_mut(|spare| spare.push(buffer));
    }
    result
}
