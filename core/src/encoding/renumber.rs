//! Rebuilding a batch from some of its records.

use super::record::Place;
use crate::protocol::batch::Contents;
use crate::protocol::record::Stored;

/// Appends some records of a batch that began at `base_timestamp`, with their deltas counted anew
/// from the first of them.
pub fn renumber<'a>(
    records: impl Iterator<Item = Stored<'a>>,
    base_timestamp: i64,
    out: &mut Vec<u8>,
) -> Contents {
    let mut contents = Contents { count: 0, base_timestamp, max_timestamp: i64::MIN };
    for stored in records {
        let timestamp = base_timestamp + stored.timestamp_delta;
        if contents.count == 0 {
            contents.base_timestamp = timestamp;
        }
        let place =
            Place::new(contents.count, timestamp - contents.base_timestamp, stored.body.len());
        let at = out.len();
        out.resize(at + place.size() - stored.body.len(), 0);
        place.write_prefix(&mut out[at..]);
        out.extend_from_slice(stored.body);
        contents.count += 1;
        contents.max_timestamp = contents.max_timestamp.max(timestamp);
    }
    contents
}
