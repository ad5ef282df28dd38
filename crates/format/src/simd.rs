//! Run-time choice of vector instructions, so that a portable build still uses them.

/// Runs `work` compiled for AVX2 where the processor has it. The closure and what it calls must
/// be `#[inline(always)]` to be compiled twice.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi2,popcnt")]
        fn wide<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        use std::is_x86_feature_detected as has;
        if has!("avx2") && has!("bmi2") && has!("popcnt") {
            // SAFETY: the processor has the features that `wide` is compiled for.
            return unsafe { wide(work) };
        }
    }
    work()
}

/// Evaluates `$body` with `$T` as the unsigned integer of `$width` bytes, or else `$other`.
macro_rules! by_width {
    ($width:expr, $T:ident => $body:expr, else $other:expr) => {
        match $width {
            1 => {
                type $T = u8;
                $body
            }
            2 => {
                type $T = u16;
                $body
            }
            4 => {
                type $T = u32;
                $body
            }
            8 => {
                type $T = u64;
                $body
            }
            _ => $other,
        }
    };
}
pub(crate) use by_width;
