//! Fetching the memory of the partitions that the sender will come to next.
//!
//! With thousands of partitions, each has left the cache between two visits, and a visit follows a
//! chain of pointers. So a loop over many partitions asks for each link of that chain a few steps
//! before it asks for the next, and the misses of several partitions overlap.

use slab::Slab;

use super::Partition;
use crate::base::ids::PartitionIndex;
use crate::buffer::memory::{prefetch, prefetch_bytes_to_read, prefetch_to_read};

/// The state of fewer partitions stays in the cache.
const PARTITIONS_MIN: usize = 256;
/// The steps of a loop between two links of the chain.
const STEPS: usize = 2;

/// `ahead` gives the partition that is so many steps away.
#[inline(always)]
pub(super) fn look_ahead(
    partitions: &Slab<Partition>,
    ahead: impl Fn(usize) -> Option<PartitionIndex>,
) {
    if partitions.len() >= PARTITIONS_MIN {
        fetch(partitions, [3, 2, 1].map(|link| ahead(link * STEPS)));
    }
}

/// The same for a loop that reads all of the partition's oldest batch.
#[inline(always)]
pub(super) fn look_ahead_at_records(partitions: &Slab<Partition>, next: Option<PartitionIndex>) {
    if partitions.len() >= PARTITIONS_MIN
        && let Some(batch) = next.and_then(|index| partitions[index].queue.batches().front())
    {
        let bytes = batch.range.batch.bytes();
        prefetch(bytes.as_ptr());
        prefetch_to_read(&bytes[..bytes.len().min(2048)]);
    }
}

#[inline(never)]
fn fetch(partitions: &Slab<Partition>, [far, middle, near]: [Option<PartitionIndex>; 3]) {
    let find = |index: Option<PartitionIndex>| partitions.get(index?.get());
    if let Some((index, partition)) = middle.zip(find(middle)) {
        // Looking the far one up would wait for its memory, so its place in the table is computed.
        if let Some(far) = far {
            let distance = far.get().wrapping_sub(index.get());
            let address = std::ptr::from_ref(partition).wrapping_add(distance);
            debug_assert!(find(Some(far)).is_none_or(|far| std::ptr::eq(far, address)));
            prefetch_bytes_to_read(address.addr(), size_of::<Partition>());
        }
        prefetch_to_read(&*partition.shared);
        partition.queue.batches().front().into_iter().for_each(prefetch_to_read);
    }
    if let Some(partition) = find(near) {
        partition.shared.ring.prefetch_front();
        partition.queue.batches().front().iter().for_each(|batch| batch.range.batch.prefetch());
    }
}
