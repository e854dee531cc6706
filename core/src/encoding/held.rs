//! A record whose topic's partitions are not known yet.
//!
//! It is written in wire format like any other. It is numbered anew before it is sent, so until then
//! its offset delta is free to hold its [`Routing`].

use super::record::{Entry, Measured, Place};
use crate::protocol::batch::HEADER_LEN;
use crate::protocol::record::Stored;
use crate::types::record::{AnyRecord, Value};

/// What choosing a record's partition depends on, besides its key and its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Routing {
    pub(crate) partition: Option<i32>,
    /// A partitioner is shown only a value that was sent as one slice.
    pub(crate) shows_value: bool,
}

impl Routing {
    /// The routing of a record that was written as [`Held`].
    pub(crate) fn of(stored: &Stored<'_>) -> Self {
        let code = stored.offset_delta as u64;
        let partition = (code >> 1).checked_sub(1).map(|number| (number as u32).cast_signed());
        Self { partition, shows_value: code & 1 == 1 }
    }

    fn code(self) -> u64 {
        let partition = self.partition.map_or(0, |number| u64::from(number.cast_unsigned()) + 1);
        partition << 1 | u64::from(self.shows_value)
    }
}

/// A record on its way into a holding ring.
#[derive(Debug)]
pub(crate) struct Held<'r>(pub(crate) &'r Measured<'r>);

impl Held<'_> {
    /// The length of a batch that holds only this record.
    pub(crate) fn lone_batch_len(&self) -> usize {
        HEADER_LEN + self.place(self.0.timestamp).size()
    }

    fn place(&self, base_timestamp: i64) -> Place {
        let Measured { record, timestamp, body_len } = *self.0;
        let shows_value = matches!(record.value, Value::Bytes(_));
        let code = Routing { partition: record.partition, shows_value }.code();
        Place::with_offset_delta(code, timestamp.wrapping_sub(base_timestamp), body_len)
    }
}

impl Entry for Held<'_> {
    type Place = Place;

    const RETRIES: bool = true;

    fn record(&self) -> &AnyRecord<'_> {
        self.0.record
    }

    fn timestamp(&self) -> i64 {
        self.0.timestamp
    }

    fn find_place(&self, _: u16, base_timestamp: i64) -> Option<(Place, usize)> {
        let place = self.place(base_timestamp);
        Some((place, place.size()))
    }

    fn write_at(&self, place: Place, out: &mut [u8]) -> bool {
        self.0.write(place, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::record;
    use crate::types::record::Record;

    #[test]
    fn a_held_record_keeps_its_routing() {
        let pieces = [&b"v"[..]];
        for partition in [None, Some(0), Some(31), Some(i32::MAX), Some(-1), Some(i32::MIN)] {
            for (mut sent, shows_value) in
                [(Record::new("v"), true), (Record::from_pieces(&pieces), false)]
            {
                sent.partition = partition;
                let measured = Measured::new(&sent, 7);
                let (place, size) = Held(&measured).find_place(3, 5).unwrap();
                let mut bytes = vec![0; size];
                assert!(Held(&measured).write_at(place, &mut bytes));
                let stored = record::stored(&bytes).next().unwrap();
                assert_eq!(Routing::of(&stored), Routing { partition, shows_value });
                assert_eq!((stored.timestamp_delta, stored.body), (2, &[1, 2, b'v', 0][..]));
            }
        }
    }
}
