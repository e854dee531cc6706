//! The version of the header, and that of the library.

/// The first number of this header's version.
pub const KURING_VERSION_MAJOR: u32 = 0;
/// The second.
pub const KURING_VERSION_MINOR: u32 = 1;
/// The third.
pub const KURING_VERSION_PATCH: u32 = 0;
/// This header's version as one number, for #if: 1.2.3 is 1002003.
pub const KURING_VERSION: u32 =
    KURING_VERSION_MAJOR * 1_000_000 + KURING_VERSION_MINOR * 1_000 + KURING_VERSION_PATCH;

/// The KURING_VERSION of the library that is linked. A program needs one that is at least that of
/// the header it was compiled with.
#[unsafe(no_mangle)]
pub extern "C" fn kuring_version() -> u32 {
    KURING_VERSION
}
