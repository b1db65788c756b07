//! The floating-point mode of a thread: rounding, flush-to-zero, traps, and the flags of past exceptions.
//!
//! A caller may have changed any of them. Our error bounds assume the default, and SIMD padding raises exceptions that
//! the true result does not, such as ∞ · 0 in a lane that is thrown away.

use registers::Saved;

/// Runs `work` in the default mode, and then gives the thread its own mode and flags back.
#[inline]
pub fn with_default<T>(work: impl FnOnce() -> T) -> T {
    let _callers = Saved::replace_by_default();
    // A call that is never inlined keeps the compiler from moving arithmetic across the change of mode.
    #[inline(never)]
    fn run<T>(work: impl FnOnce() -> T) -> T {
        std::hint::black_box(work())
    }
    run(work)
}

#[cfg(target_arch = "x86_64")]
mod registers {
    use std::arch::asm;

    /// MXCSR. Rust's arithmetic never uses the x87 unit, which has a mode of its own.
    pub struct Saved(u32);

    impl Saved {
        #[inline]
        pub fn replace_by_default() -> Self {
            const DEFAULT: u32 = 0x1F80;
            let mut own = 0_u32;
            // SAFETY: it reads and writes one word each, and sets the mode that Rust assumes.
            unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut own, in(reg) &DEFAULT, options(nostack)) };
            Self(own)
        }
    }

    impl Drop for Saved {
        #[inline]
        fn drop(&mut self) {
            // SAFETY: it reads one word, which is the mode that the thread had.
            unsafe { asm!("ldmxcsr [{}]", in(reg) &self.0, options(nostack)) };
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod registers {
    use std::arch::asm;

    /// FPCR and FPSR.
    pub struct Saved(u64, u64);

    impl Saved {
        #[inline]
        pub fn replace_by_default() -> Self {
            let (control, status);
            // SAFETY: it touches no memory, and sets the mode that Rust assumes.
            unsafe {
                asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack));
                asm!("msr fpcr, xzr", options(nostack));
            }
            Self(control, status)
        }
    }

    impl Drop for Saved {
        #[inline]
        fn drop(&mut self) {
            // SAFETY: it touches no memory, and sets the mode that the thread had.
            unsafe { asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) self.0, in(reg) self.1, options(nostack)) };
        }
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod registers {
    pub struct Saved;

    impl Saved {
        pub fn replace_by_default() -> Self {
            Self
        }
    }
}

/// Puts a new thread in the default mode for good. It starts with the mode of the thread that spawned it.
pub fn reset() {
    std::mem::forget(Saved::replace_by_default());
    // A driver's compiler does use the x87 unit.
    #[cfg(all(target_arch = "x86_64", unix))]
    // SAFETY: the unit's stack is empty between calls, and this sets the mode that a process starts with.
    unsafe {
        std::arch::asm!("fninit", options(nomem, nostack));
    }
}
