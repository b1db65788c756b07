//! CLBlast's status codes.

use std::ffi::c_int;

use gemm_tune::Error;
use gemm_tune::bindings::{catch_panic, warn_once};

/// A `CLBlastStatusCode`. OpenCL's own codes are among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(c_int);

impl Status {
    pub const SUCCESS: Self = Self(0);
    const ALLOCATION_FAILURE: Self = Self(-4);
    const OUT_OF_HOST_MEMORY: Self = Self(-6);
    const BUILD_FAILURE: Self = Self(-11);
    pub const INVALID_VALUE: Self = Self(-30);
    pub const INVALID_QUEUE: Self = Self(-36);
    const NOT_IMPLEMENTED: Self = Self(-1024);
    pub const INVALID_DIMENSION: Self = Self(-1017);
    const UNEXPECTED: Self = Self(-2039);
    const UNKNOWN: Self = Self(-2040);
    const NO_DOUBLE_PRECISION: Self = Self(-2044);
    pub const INVALID_BATCH_COUNT: Self = Self(-2049);
    pub const INSUFFICIENT_TEMP: Self = Self(-2050);

    /// For A, B, C, x and y. A vector's increment stands for a leading dimension.
    pub const INVALID_MATRIX: [Self; 5] = [Self(-1022), Self(-1021), Self(-1020), Self(-1019), Self(-1018)];
    pub const INVALID_LEADING: [Self; 5] = [Self(-1016), Self(-1015), Self(-1014), Self(-1013), Self(-1012)];
    pub const INSUFFICIENT_MEMORY: [Self; 5] = [Self(-1011), Self(-1010), Self(-1009), Self(-1008), Self(-1007)];

    /// Runs an entry point's whole body, and turns its result or its panic into a status.
    #[inline]
    pub fn of(body: impl FnOnce() -> Result<(), Self>) -> Self {
        catch_panic(body).map_or(Self::UNEXPECTED, |result| result.err().unwrap_or(Self::SUCCESS))
    }

    /// Fails with this status unless `holds`.
    #[inline]
    pub fn unless(self, holds: bool) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(self) }
    }
}

/// A code cannot hold the cause, so the first error with each code is also logged as a warning.
impl From<Error> for Status {
    #[cold]
    fn from(error: Error) -> Self {
        let status = match error {
            Error::OpenCl { code, .. } => Self(code),
            Error::UnsupportedType { .. } => Self::NO_DOUBLE_PRECISION,
            Error::TooLarge { .. } => Self::ALLOCATION_FAILURE,
            Error::OutOfHostMemory { .. } => Self::OUT_OF_HOST_MEMORY,
            Error::Build { .. } => Self::BUILD_FAILURE,
            Error::Unfit { .. } | Error::Shape(_) => Self::NOT_IMPLEMENTED,
            _ => Self::UNKNOWN,
        };
        warn_once(&status.0.to_string(), format!("a CLBlast call returns {}: {error}", status.0));
        status
    }
}
