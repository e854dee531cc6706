//! Keeping page faults out of a send: locking the slab, and listing what else a send writes to.

use std::ops::Range;
use std::sync::Arc;

use super::memory::lock_limit;
use super::slab::Slab;
use crate::types::error::{ErrorKind, Failure};

/// Ranges of addresses. They are only numbers, and keep nothing alive.
#[derive(Debug, Default)]
pub struct Footprint(Vec<Range<usize>>);

impl Footprint {
    /// Adds the bytes of `value` itself, and nothing that it points to.
    pub fn add<T: ?Sized>(&mut self, value: &T) {
        let start = std::ptr::from_ref(value).addr();
        self.0.push(start..start + size_of_val(value));
    }

    /// The same with the reference counts, which a clone writes to.
    pub(crate) fn add_shared<T: ?Sized>(&mut self, value: &Arc<T>) {
        let value = &**value;
        self.add_counted(std::ptr::from_ref(value).addr(), size_of_val(value), align_of_val(value));
    }

    /// The same for a pointer from `Arc::into_raw`.
    pub(super) fn add_raw<T>(&mut self, value: *const T) {
        self.add_counted(value.addr(), size_of::<T>(), align_of::<T>());
    }

    fn add_counted(&mut self, start: usize, len: usize, alignment: usize) {
        let counts_len = size_of::<[usize; 2]>().max(alignment);
        self.0.push(start - counts_len..start + len);
    }

    /// The pages that hold any of it, as the fewest ranges.
    pub fn into_pages(mut self, page_len: usize) -> Vec<Range<usize>> {
        self.0.retain(|range| !range.is_empty());
        self.0.sort_unstable_by_key(|range| range.start);
        let mut pages: Vec<Range<usize>> = Vec::new();
        for Range { start, end } in self.0 {
            let (start, end) = (start - start % page_len, end.next_multiple_of(page_len));
            match pages.last_mut() {
                Some(last) if start <= last.end => last.end = last.end.max(end),
                _ => pages.push(start..end),
            }
        }
        pages
    }
}

impl Slab {
    /// Follows `buffer.lock=true`.
    pub(crate) fn lock(&self) -> Result<(), Failure> {
        self.memory.lock().map_err(|error| {
            let (_, len) = self.memory.resident();
            let advice = match lock_limit() {
                Some(limit) => format!(
                    "RLIMIT_MEMLOCK allows this process {limit} in all, so raise that (ulimit -l, or \
                     LimitMEMLOCK in systemd), grant CAP_IPC_LOCK, or lower buffer.memory"
                ),
                None => "lower buffer.memory".into(),
            };
            let what = format!("buffer.lock=true cannot lock {len} bytes: {error}; {advice}");
            Failure::new(ErrorKind::System, what).with_source(error)
        })
    }

    /// Adds the heap memory that a send writes to. The pages are not on the heap.
    pub(crate) fn trace(self: &Arc<Self>, footprint: &mut Footprint) {
        footprint.add_shared(self);
        footprint.add(&*self.descriptors);
        self.descriptors.iter().for_each(|descriptor| descriptor.ticket.trace(footprint));
        self.pages.trace(footprint);
        self.file.iter().for_each(|file| footprint.add_shared(file));
    }
}
