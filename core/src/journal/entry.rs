//! The journal's entries and their bytes, which `docs/buffer-format.md` describes too.

use std::ops::Range;

use crate::base::ids::ProducerIdAndEpoch;
use crate::config::Compression;
use crate::protocol::TopicId;
use crate::protocol::batch::BatchSequence;
use crate::protocol::metadata::TOPIC_PARTITIONS_MAX;
use crate::types::error::Fate;

const CLUSTER: u8 = 1;
const SENT: u8 = 2;
const PLACED: u8 = 3;
const PROGRESS: u8 = 4;
const CHANGE: u8 = 5;
const CUTOFF: u8 = 6;

// The flags of a partition.
const BROKER_SETS_TIME: u8 = 1;
const IS_GAP_FINAL: u8 = 2;
const IS_GAP_SURE: u8 = 4;

// The flags of a part.
const IN_DOUBT: u8 = 1;
const WAS_CHANGED: u8 = 2;
const WAS_RENUMBERED: u8 = 4;
const PRECEDES_GAP: u8 = 8;
const IS_TRIAL: u8 = 16;
const IS_FAILING: u8 = 32;

/// The journal puts this many bytes before each entry.
pub(super) const FRAME_LEN: usize = 4;
const PART_LEN: usize = 44;
const CLUSTER_ID_LEN_MAX: usize = 255;

/// How far a record has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    /// It has no verdict that the journal knows of.
    #[default]
    Pending,
    Done,
    /// It has failed, and the application may not have been told.
    Failed(Fate),
}

/// A record's place in its topic. Records are sent in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Order {
    /// The number of the opening of the file in which it was accepted.
    pub(crate) session: u64,
    /// It went straight to its partition. A session's held records come before those.
    pub(crate) is_direct: bool,
    pub(crate) stamp: u64,
    pub(crate) index: u32,
}

/// What is known of a partition that has sent batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SentHead {
    pub(crate) topic_id: TopicId,
    /// The offset after the last batch that was acknowledged under their producer id.
    pub(crate) acknowledged_until: Option<i64>,
    pub(crate) broker_sets_time: bool,
    /// These are the queue's own, for when the parts that are failing have gone and no other has.
    pub(crate) is_gap_final: bool,
    pub(crate) is_gap_sure: bool,
}

/// A batch that has been sent. It has those of a run's `records` that are pending and are on its
/// partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) stamp: u64,
    pub(crate) records: Range<u32>,
    /// How many records it had. If it has fewer now, a broker would not recognise it.
    pub(crate) count: u32,
    pub(crate) sequence: Option<BatchSequence>,
    /// The topic may take it only as small as this made it.
    pub(crate) compression: Compression,
    pub(crate) doubt: Option<PartDoubt>,
    pub(crate) precedes_gap: bool,
    pub(crate) is_trial: bool,
    /// It has failed, and that is about to be noted.
    pub(crate) is_failing: bool,
}

/// What outlasts the process of the doubt about a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PartDoubt {
    pub(crate) first_record: u32,
    /// When the earliest attempt in doubt was sent, in milliseconds since the Unix epoch.
    pub(crate) sent_at: i64,
    pub(crate) was_changed: bool,
    pub(crate) was_renumbered: bool,
}

/// An entry as it is read back.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Entry<'a> {
    Cluster(&'a str),
    Sent {
        topic: &'a str,
        partition: i32,
        head: SentHead,
        parts: Vec<Part>,
    },
    Placed {
        stamp: u64,
        partitions: Vec<Option<i32>>,
    },
    Progress {
        stamp: u64,
        records: Vec<Progress>,
    },
    Change {
        stamp: u64,
        progress: Progress,
        records: Vec<Range<u32>>,
    },
    /// With no partition it is for the whole topic, and with an empty name for every topic.
    Cutoff {
        topic: &'a str,
        partition: Option<i32>,
        after: Order,
    },
}

/// As much of a cluster's id as the journal keeps. Kafka's own have 22 characters.
pub(crate) fn abridged(cluster_id: &str) -> &str {
    let end = (0..=CLUSTER_ID_LEN_MAX).rfind(|end| cluster_id.is_char_boundary(*end));
    &cluster_id[..end.unwrap_or(0)]
}

pub(super) fn write_cluster(out: &mut Vec<u8>, id: &str) {
    out.push(CLUSTER);
    put_text(out, id);
}

pub(super) fn sent_len(topic: &str, parts: usize) -> usize {
    1 + 1 + topic.len() + 4 + 16 + 8 + 1 + parts * PART_LEN
}

pub(super) fn write_sent(
    out: &mut Vec<u8>,
    (topic, partition): (&str, i32),
    head: SentHead,
    parts: impl Iterator<Item = Part>,
) {
    out.push(SENT);
    put_text(out, topic);
    out.extend(partition.to_le_bytes());
    out.extend(head.topic_id);
    out.extend(head.acknowledged_until.unwrap_or(-1).to_le_bytes());
    let flag = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
    out.push(
        flag(head.broker_sets_time, BROKER_SETS_TIME)
            | flag(head.is_gap_final, IS_GAP_FINAL)
            | flag(head.is_gap_sure, IS_GAP_SURE),
    );
    for Part {
        stamp,
        records,
        count,
        sequence,
        compression,
        doubt,
        precedes_gap,
        is_trial,
        is_failing,
    } in parts
    {
        out.extend(stamp.to_le_bytes());
        for number in [records.start, records.end, count, doubt.map_or(0, |it| it.first_record)] {
            put_index(out, number);
        }
        let sequence = sequence.unwrap_or(BatchSequence::NONE);
        out.extend(sequence.producer_id.to_le_bytes());
        out.extend(sequence.epoch.to_le_bytes());
        out.extend(sequence.sequence.to_le_bytes());
        let (codec, level) = match compression {
            Compression::None => (0, 0),
            Compression::Gzip(level) => (1, level as i32),
            Compression::Snappy => (2, 0),
            Compression::Lz4(level) => (3, level as i32),
            Compression::Zstd(level) => (4, level),
        };
        out.push(codec);
        out.extend(level.to_le_bytes());
        out.extend(doubt.map_or(0, |it| it.sent_at).to_le_bytes());
        out.push(
            flag(doubt.is_some(), IN_DOUBT)
                | flag(doubt.is_some_and(|it| it.was_changed), WAS_CHANGED)
                | flag(doubt.is_some_and(|it| it.was_renumbered), WAS_RENUMBERED)
                | flag(precedes_gap, PRECEDES_GAP)
                | flag(is_trial, IS_TRIAL)
                | flag(is_failing, IS_FAILING),
        );
    }
}

/// The most that the placement of a run's `records` on this many `partitions` takes.
pub(super) fn placed_len(records: u32, partitions: usize) -> usize {
    packed_len(records, width_of(partitions as u32))
}

pub(super) fn write_placed(out: &mut Vec<u8>, stamp: u64, partitions: &[Option<i32>]) {
    let codes = partitions.iter().map(|number| number.map_or(0, |number| number as u32 + 1));
    put_packed(out, (PLACED, stamp), width_of(codes.clone().max().unwrap_or(0)), codes);
}

pub(super) fn progress_len(records: u32) -> usize {
    packed_len(records, 2)
}

pub(super) fn write_progress(out: &mut Vec<u8>, stamp: u64, records: &[Progress]) {
    put_packed(out, (PROGRESS, stamp), 2, records.iter().map(|progress| progress.code().into()));
}

/// `records` are in rising order.
pub(super) fn write_change(out: &mut Vec<u8>, stamp: u64, progress: Progress, records: &[u32]) {
    out.push(CHANGE);
    out.extend(stamp.to_le_bytes());
    out.push(progress.code());
    for row in records.chunk_by(|index, next| index + 1 == *next) {
        put_index(out, row[0]);
        put_index(out, row[0] + row.len() as u32);
    }
}

pub(super) fn cutoff_len(topic: &str) -> usize {
    1 + 1 + topic.len() + 4 + 8 + 1 + 8 + 2
}

pub(super) fn write_cutoff(out: &mut Vec<u8>, topic: &str, partition: Option<i32>, after: Order) {
    out.push(CUTOFF);
    put_text(out, topic);
    out.extend(partition.unwrap_or(-1).to_le_bytes());
    out.extend(after.session.to_le_bytes());
    out.push(after.is_direct.into());
    out.extend(after.stamp.to_le_bytes());
    put_index(out, after.index);
}

impl<'a> Entry<'a> {
    /// `None` if it is of an unknown kind, or is not as its kind requires.
    pub(super) fn read(bytes: &'a [u8]) -> Option<Self> {
        let input = &mut Input(bytes);
        let entry = match input.byte()? {
            CLUSTER => Self::Cluster(input.text()?),
            SENT => {
                let (topic, partition) = (input.text()?, input.partition()??);
                let (topic_id, offset, flags) = (input.array()?, input.signed()?, input.byte()?);
                let head = SentHead {
                    topic_id,
                    acknowledged_until: (offset >= 0).then_some(offset),
                    broker_sets_time: flags & BROKER_SETS_TIME != 0,
                    is_gap_final: flags & IS_GAP_FINAL != 0,
                    is_gap_sure: flags & IS_GAP_SURE != 0,
                };
                Self::Sent { topic, partition, head, parts: input.until_end(Input::part)? }
            }
            PLACED => {
                let stamp = input.number()?;
                let partition_of = |code: u32| partition(code as i32 - 1);
                Self::Placed { stamp, partitions: input.packed(partition_of)? }
            }
            PROGRESS => {
                Self::Progress { stamp: input.number()?, records: input.packed(Progress::of)? }
            }
            CHANGE => Self::Change {
                stamp: input.number()?,
                progress: Progress::of(input.byte()?.into())?,
                records: input.until_end(Input::range)?,
            },
            CUTOFF => Self::Cutoff {
                topic: input.text()?,
                partition: input.partition()?,
                after: Order {
                    session: input.number()?,
                    is_direct: input.byte()? != 0,
                    stamp: input.number()?,
                    index: input.index()?,
                },
            },
            _ => return None,
        };
        input.0.is_empty().then_some(entry)
    }
}

impl Progress {
    fn code(self) -> u8 {
        match self {
            Self::Pending => 0,
            Self::Done => 1,
            Self::Failed(Fate::NotWritten) => 2,
            Self::Failed(Fate::Unknown) => 3,
        }
    }

    fn of(code: u32) -> Option<Self> {
        let all = [
            Self::Pending,
            Self::Done,
            Self::Failed(Fate::NotWritten),
            Self::Failed(Fate::Unknown),
        ];
        all.get(code as usize).copied()
    }
}

/// The inner `None` is for -1, which stands for no partition.
fn partition(number: i32) -> Option<Option<i32>> {
    (-1..TOPIC_PARTITIONS_MAX as i32).contains(&number).then_some((number >= 0).then_some(number))
}

/// A run has fewer than 65,536 records.
fn put_index(out: &mut Vec<u8>, index: u32) {
    out.extend((index as u16).to_le_bytes());
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    out.push(text.len() as u8);
    out.extend(text.as_bytes());
}

fn width_of(code_max: u32) -> u32 {
    code_max.max(1).ilog2() + 1
}

fn packed_len(records: u32, width: u32) -> usize {
    1 + 8 + 2 + 1 + (records * width).div_ceil(8) as usize
}

/// An entry with one code of `width` bits for each record of a run, from the low bits of a byte up.
fn put_packed(
    out: &mut Vec<u8>,
    (kind, stamp): (u8, u64),
    width: u32,
    codes: impl ExactSizeIterator<Item = u32>,
) {
    out.push(kind);
    out.extend(stamp.to_le_bytes());
    put_index(out, codes.len() as u32);
    out.push(width as u8);
    let (mut bits, mut filled) = (0_u64, 0);
    for code in codes {
        (bits, filled) = (bits | u64::from(code) << filled, filled + width);
        while filled >= 8 {
            out.push(bits as u8);
            (bits, filled) = (bits >> 8, filled - 8);
        }
    }
    out.extend((filled > 0).then_some(bits as u8));
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn number(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn signed(&mut self) -> Option<i64> {
        self.array().map(i64::from_le_bytes)
    }

    fn compression(&mut self) -> Option<Compression> {
        Some(match (self.byte()?, i32::from_le_bytes(self.array()?)) {
            (0, _) => Compression::None,
            (1, level @ 1..=9) => Compression::Gzip(level as u32),
            (2, _) => Compression::Snappy,
            (3, level @ 1..=17) => Compression::Lz4(level as u32),
            (4, level @ -131_072..=22) => Compression::Zstd(level),
            _ => return None,
        })
    }

    fn index(&mut self) -> Option<u32> {
        self.array().map(u16::from_le_bytes).map(u32::from)
    }

    fn range(&mut self) -> Option<Range<u32>> {
        Some(self.index()?..self.index()?).filter(|range| !range.is_empty())
    }

    fn partition(&mut self) -> Option<Option<i32>> {
        partition(i32::from_le_bytes(self.array()?))
    }

    fn text(&mut self) -> Option<&'a str> {
        let len = usize::from(self.byte()?);
        str::from_utf8(self.0.split_off(..len)?).ok()
    }

    fn until_end<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| read(self))).collect()
    }

    fn packed<T>(&mut self, decode: impl Fn(u32) -> Option<T>) -> Option<Vec<T>> {
        let count = self.index()?;
        let width = self.byte().map(u32::from).filter(|width| (1..=24).contains(width))?;
        let (mut bits, mut filled) = (0_u64, 0);
        let next = |_| {
            while filled < width {
                (bits, filled) = (bits | u64::from(self.byte()?) << filled, filled + 8);
            }
            let code = bits as u32 % (1 << width);
            (bits, filled) = (bits >> width, filled - width);
            decode(code)
        };
        (0..count).map(next).collect()
    }

    fn part(&mut self) -> Option<Part> {
        let (stamp, records) = (self.number()?, self.range()?);
        let (count, first_record) = (self.index()?, self.index()?);
        let (id, epoch) = (self.signed()?, i16::from_le_bytes(self.array()?));
        let (sequence, compression) = (i32::from_le_bytes(self.array()?), self.compression()?);
        let (sent_at, flags) = (self.signed()?, self.byte()?);
        let producer = ProducerIdAndEpoch::new(id, epoch).filter(|_| sequence >= 0);
        let has = |bit: u8| flags & bit != 0;
        Some(Part {
            stamp,
            records,
            count,
            sequence: producer.map(|producer| BatchSequence {
                sequence,
                ..BatchSequence::first(producer, false)
            }),
            compression,
            doubt: has(IN_DOUBT).then_some(PartDoubt {
                first_record,
                sent_at,
                was_changed: has(WAS_CHANGED),
                was_renumbered: has(WAS_RENUMBERED),
            }),
            precedes_gap: has(PRECEDES_GAP),
            is_trial: has(IS_TRIAL),
            is_failing: has(IS_FAILING),
        })
    }
}
