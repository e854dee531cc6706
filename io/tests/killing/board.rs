//! What a child tells its parent, in a shared mapping that keeps each store made before the kill.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64};

use memmap2::MmapRaw;

use super::records::LANES;

/// All zeros at first.
#[repr(C)]
pub(super) struct Board {
    pub(super) is_building: AtomicBool,
    /// Set after `recovered` and `last_tokens`.
    pub(super) is_built: AtomicBool,
    /// Set by the parent: the threads stop resting, so that the kill finds them inside their sends.
    pub(super) must_hurry: AtomicBool,
    pub(super) recovered: AtomicU64,
    /// For each lane, or 0 if there is none.
    pub(super) last_tokens: [AtomicU64; LANES],
    /// How many of each lane's sends have returned `Ok`.
    pub(super) accepted: [AtomicU64; LANES],
    pub(super) written: AtomicU64,
    pub(super) not_written: AtomicU64,
    pub(super) unknown: AtomicU64,
}

pub(super) struct SharedBoard(MmapRaw);

impl SharedBoard {
    /// Makes a blank board in place of any that is there.
    pub(super) fn create(path: &Path) -> Self {
        std::fs::write(path, [0; size_of::<Board>()]).unwrap();
        Self::open(path)
    }

    pub(super) fn open(path: &Path) -> Self {
        let file = File::options().read(true).write(true).open(path).unwrap();
        let map = MmapRaw::map_raw(&file).unwrap();
        assert_eq!(map.len(), size_of::<Board>());
        Self(map)
    }
}

impl Deref for SharedBoard {
    type Target = Board;

    fn deref(&self) -> &Board {
        // SAFETY: the mapping is aligned to a page and as long as a board. It began as zeros, and
        // both processes use it only through the board's atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }
}
