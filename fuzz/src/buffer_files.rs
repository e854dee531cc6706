//! Opening any file as a buffer file.
//!
//! Random bytes get no further than the header. So most cases change the checked-in sample, and then
//! repair its checksums. The offsets here are taken from `docs/buffer-format.md`, and not from the core.

use std::collections::BTreeMap;
use std::ops::Range;

use arbitrary::{Result, Unstructured};
use kuring_core::accumulator::Sink;
use kuring_core::buffer_file::{BootId, Inventory, MemoryFile, OpenFile, Opening, inspect};
use kuring_core::journal::{self, Standings};
use kuring_core::protocol::batch::crc32c;
use kuring_core::types::record::Record;
use kuring_testkit::internal::ModelConfig;

use crate::any_one_of;
use crate::one_broker::OneBroker;
use crate::responses::{HeapMeter, assert_held};

/// A closed file of version 1, with a batch of every kind.
pub const SAMPLE: &[u8] = include_bytes!("../../golden/buffer-v1.bin");

const BOOT: BootId = BootId([1; 16]);
const JOURNAL_AT: usize = 20_480;
/// A partition takes under 1 KiB, and a list that doubles is there three times over for a moment.
const PARTITION_LEN_MAX: usize = 3 << 10;

/// What became of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opened {
    /// It was refused, and left as it was.
    Refused,
    /// It was opened, with this many records in its batches.
    With(u32),
}

/// Makes a file as `bytes` say, and gives it to a reader and to a producer. They must agree on whether
/// it can be opened. The producer must then run and close, and leave a file that is sound.
pub fn check(bytes: &[u8], meter: HeapMeter) -> Opened {
    let image = match bytes.split_first() {
        Some((0..8, file)) => file.to_vec(),
        _ => spoiled(&mut Unstructured::new(bytes)).unwrap_or_else(|_| SAMPLE.to_vec()),
    };
    let mut opened = Opened::Refused;
    let held = meter(&mut || opened = open(&image));
    // A batch of one page may be for a topic of its own, and the model broker keeps what it is sent.
    assert_held(held, (2 << 20) + 16 * image.len() + PARTITION_LEN_MAX * partitions_of(&image));
    opened
}

/// How many partitions the file shows its topics to have. A producer keeps a queue for each.
fn partitions_of(image: &[u8]) -> usize {
    let Ok(inventory) = inspect(image, BOOT) else { return 0 };
    let Ok(standings) = Standings::of(&inventory) else { return 0 };
    let mut counts = BTreeMap::new();
    for run in inventory.runs() {
        let standings = standings.of_run(&run);
        let last = run.records().filter_map(|kept| standings.of(kept.index).partition).max();
        let count = counts.entry(run.topic()).or_insert(0);
        *count = last.map_or(0, |last| last as usize + 1).max(*count);
    }
    counts.values().sum()
}

fn open(image: &[u8]) -> Opened {
    let read = inspect(image, BOOT).ok().and_then(|inventory| read_all(&inventory));
    let file = MemoryFile::from_image(image);
    let opening = Opening {
        buffer_memory: 65_536,
        boot: BOOT,
        seed: 1,
        journal_len: None,
        check_journal: journal::check,
    };
    let open = OpenFile::open(file.storage(), opening).ok();
    assert_eq!(open.is_some(), read.is_some(), "the producer and the reader disagree");
    let Some(records) = read else {
        assert!(file.closed_image().is_some_and(|it| it == image), "a refused file was changed");
        return Opened::Refused;
    };

    let listener = Sink::listener(|_, outcome| drop(outcome.failed_record().map(Record::from)));
    let settings = [("request.timeout.ms", "1000"), ("delivery.timeout.ms", "3000")];
    let broker = ModelConfig { default_partitions: 2, ..Default::default() };
    let mut rig = OneBroker::with_file(&settings, listener, broker, open);
    // The file may be for another cluster, and the producer has then closed.
    rig.call(async |accumulator, deadline| drop(accumulator.flush(deadline).await));
    if let Some(recovered) = rig.way_in().0.recovered() {
        assert!(recovered.records() <= records.into());
        recovered.take_failures(|_, outcome| drop(outcome.failed_record().map(Record::from)));
    }
    rig.close();
    let left = file.closed_image().expect("the file is still locked");
    assert!(read_all(&inspect(&left, BOOT).expect("a sound file")).is_some_and(|it| it <= records));
    Opened::With(records)
}

/// Reads all that `kuring buffer` would, and counts the records.
fn read_all(inventory: &Inventory<'_>) -> Option<u32> {
    let (standings, mut count) = (Standings::of(inventory).ok()?, 0);
    for run in inventory.runs() {
        let (standings, before) = (standings.of_run(&run), count);
        for kept in run.records() {
            let _ = std::hint::black_box((standings.of(kept.index), Record::from(kept.record)));
            count += 1;
        }
        assert_eq!(count - before, run.count());
    }
    Some(count)
}

fn spoiled(input: &mut Unstructured<'_>) -> Result<Vec<u8>> {
    let mut file = File(SAMPLE.to_vec());
    let status = file.status();
    // It is closed, or was open in this boot, or in another.
    if input.ratio(3, 4)? {
        file.0[status + 4] = 2;
        file.0[status + 40..][..16].fill(any_one_of(input, &[1, 1, 1, 2])?);
    }
    let layout = file.layout().expect("the sample is sound");
    let journal = file.journal(layout).expect("the sample is sound");
    let runs: Vec<_> = layout.runs(&file).collect();
    for _ in 0..input.int_in_range(1..=4)? {
        let (page, bytes) = input.choose(&runs)?.clone();
        let (entry, name) = (layout.entry(page), layout.name(page));
        let part = match input.int_in_range(0..=15)? {
            0 => any_one_of(input, &[0, status, 384, 448]).map(|at| at..at + 64)?,
            1 => any_one_of(input, &[0, 3, 256]).map(|it| 512 + 64 * it..512 + 64 * it + 24)?,
            2..=6 => journal.clone(),
            7 | 8 => entry..entry + 64,
            9 => name..name + 8,
            10 | 11 => bytes.start + 61..bytes.start + any_one_of(input, &[72, 400])?,
            12 => bytes.end - any_one_of(input, &[8, 256])?..bytes.end,
            13 => {
                // As if the sender had not taken it yet.
                if file.number(entry + 32, 8) != 0 {
                    file.0.copy_within(entry + 32..entry + 36, entry + 24);
                }
                file.0[entry + 32..][..8].fill(0);
                file.0[entry + 56..][..8].fill(0);
                continue;
            }
            14 => {
                let other = input.int_in_range(0..=layout.pages - 1)?;
                file.0.copy_within(entry..entry + 64, layout.entry(other));
                file.0.copy_within(name..name + 256, layout.name(other));
                continue;
            }
            _ => {
                file.0[entry..][..8].fill(0);
                continue;
            }
        };
        let at = input.int_in_range(part.start..=part.end - 1)?;
        let bytes = &mut file.0[at..part.end.min(at + any_one_of(input, &[1, 1, 1, 2, 4, 8])?)];
        match input.int_in_range(0..=4)? {
            0 => bytes[0] ^= 1 << input.int_in_range(0..=7)?,
            1 => bytes[0] = bytes[0].wrapping_add(any_one_of(input, &[1, 2, 254, 255])?),
            2 => bytes.fill(any_one_of(input, &[0, 0x7f, 0xff])?),
            3 => {
                bytes.fill(0xff);
                bytes[bytes.len() - 1] = 0x7f;
            }
            _ => input.fill_buffer(bytes)?,
        }
    }
    if !input.ratio(1, 16)? {
        file.0 = repaired(&file.0);
    }
    if input.ratio(1, 32)? {
        file.0.truncate(input.int_in_range(0..=SAMPLE.len())?);
    }
    Ok(file.0)
}

/// The file with each checksum made right, as far as its sizes allow. It must have a whole header.
pub fn repaired(file: &[u8]) -> Vec<u8> {
    let mut file = File(file.to_vec());
    let status = file.status();
    if let Some(layout) = file.layout() {
        if let Some(journal) = file.journal(layout) {
            file.put(384, crc32c(&file.0[journal]));
        }
        for (page, bytes) in layout.runs(&file).collect::<Vec<_>>() {
            let entry = layout.entry(page);
            let name = &file.0[layout.name(page)..][..file.number(entry + 20, 1)];
            file.put(entry + 28, crc32c(&file.0[entry..entry + 28]) ^ crc32c(name));
            let tags_len = file.number(entry + 52, 4).saturating_mul(file.number(entry + 21, 1));
            let run = &file.0[bytes];
            if file.number(entry + 60, 4) == 1
                && let Some(records) = run.get(61..file.number(entry + 48, 4))
                && let Some(tags_at) = run.len().checked_sub(tags_len)
            {
                let covered = [&file.0[entry + 40..entry + 56], records, &run[tags_at..]].concat();
                file.put(entry + 56, crc32c(&covered));
            }
        }
        let entries = &file.0[layout.entry(0)..layout.entry(layout.pages)];
        file.put(status + 56, crc32c(&[&file.0[384..JOURNAL_AT], entries].concat()));
    }
    file.put(status + 124, crc32c(&file.0[status..status + 124]));
    file.0
}

struct File(Vec<u8>);

impl File {
    fn number(&self, at: usize, len: usize) -> usize {
        self.0[at..at + len].iter().rfold(0, |number, byte| number << 8 | usize::from(*byte))
    }

    fn put(&mut self, at: usize, checksum: u32) {
        self.0[at..at + 4].copy_from_slice(&checksum.to_le_bytes());
    }

    fn status(&self) -> usize {
        128 + self.number(16, 4) % 2 * 128
    }

    /// `None` unless the sizes in its status add up to its length.
    fn layout(&self) -> Option<Layout> {
        let [shift, pages, journal_len] = [12, 16, 20].map(|at| self.number(self.status() + at, 4));
        let entries_at = (JOURNAL_AT + 2 * journal_len).next_multiple_of(4096);
        let names_at = (entries_at + 64 * pages).next_multiple_of(4096);
        let slab_at = (names_at + 256 * pages).next_multiple_of(4096);
        let layout = Layout { shift, pages, journal_len, entries_at, names_at, slab_at };
        (shift < 24 && slab_at + (pages << shift) == self.0.len()).then_some(layout)
    }

    fn journal(&self, layout: Layout) -> Option<Range<usize>> {
        let (half, len) = (self.number(391, 1) >> 7, self.number(388, 4) % (1 << 31));
        let start = JOURNAL_AT + half * layout.journal_len;
        (len <= layout.journal_len).then_some(start..start + len)
    }
}

#[derive(Clone, Copy)]
struct Layout {
    shift: usize,
    pages: usize,
    journal_len: usize,
    entries_at: usize,
    names_at: usize,
    slab_at: usize,
}

impl Layout {
    fn entry(self, page: usize) -> usize {
        self.entries_at + 64 * page
    }

    fn name(self, page: usize) -> usize {
        self.names_at + 256 * page
    }

    /// The first page and the bytes of each run, as far as the slab reaches.
    fn runs(self, file: &File) -> impl Iterator<Item = (usize, Range<usize>)> {
        (0..self.pages).filter(move |page| file.number(self.entry(*page), 8) != 0).map(
            move |page| {
                let [opened, cut] = [24, 32].map(|at| file.number(self.entry(page) + at, 4));
                let end = self.pages.min(page + if cut == 0 { opened } else { cut });
                (page, self.slab_at + (page << self.shift)..self.slab_at + (end << self.shift))
            },
        )
    }
}
