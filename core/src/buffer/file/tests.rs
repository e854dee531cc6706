//! The file and its slab, with no sender. A watcher copies the file around every store, and each copy
//! is what a crash at that moment would leave.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use super::format::{FIXED_LEN, HEAD_LEN, Status};
use super::journal::JournalFull;
use super::*;
use crate::base::time::Time;
use crate::buffer::complete_batch::CompleteBatch;
use crate::buffer::ring::{Consumer, Ring};
use crate::buffer::slab::{Appended, Join, Plan, Reserved, Slab};
use crate::buffer::ticket::TicketPool;
use crate::encoding::claimed::ValueRoom;
use crate::encoding::record::Measured;
use crate::protocol::record;
use crate::types::error::{Error, ErrorKind};
use crate::types::failed_record::FailedRecord;
use crate::types::in_place::{Fill, Hearers};
use crate::types::outcome::RecordInfo;
use crate::types::record::{AnyRecord, Record, Value};

const BOOT: BootId = BootId([1; 16]);
const NEXT_BOOT: BootId = BootId([2; 16]);
const OPENING: Opening = Opening {
    buffer_memory: 16 << 10,
    boot: BOOT,
    seed: 0x1234_5678_9abc_def0,
    journal_len: Some(64),
    check_journal: |_| Ok(()),
};
const PLAN: Plan = Plan {
    pages_needed: 1,
    pages_wanted: 3,
    pages_end: 8,
    len_max: 4096,
    has_tags: false,
    account: 0,
    opened_at: Time::ZERO,
};

/// A producer with one partition.
struct Session {
    slab: Arc<Slab>,
    ring: Ring,
    consumer: Consumer,
    tickets: TicketPool,
    found: Found,
}

impl Session {
    fn open(file: &MemoryFile, opening: Opening) -> Result<Self, Error> {
        let mut tickets = TicketPool::new();
        let (slab, found) = OpenFile::open(file.storage(), opening)?.into_slab(&mut tickets);
        let (ring, consumer) = Ring::new(slab.clone(), ("orders", 3), 0);
        Ok(Self { slab, ring, consumer, tickets, found })
    }

    fn of(file: &MemoryFile) -> Self {
        Self::open(file, OPENING).unwrap()
    }

    fn send(&self, record: &AnyRecord<'_>) {
        self.append(record);
    }

    /// Claims `max` bytes, and fills them with `x`.
    fn claim(&self, max: usize, token: u64) -> (Reserved, ValueRoom, Hearers) {
        let record = Record::new("").token(token);
        let record = record.with_value(Value::InPlace(max), Unfinished);
        let mut reserved = self.append(&record).reserved.unwrap();
        let room = ValueRoom::new(reserved.size(), max, &record.headers);
        reserved.bytes_mut(&self.slab)[room.range()].fill(b'x');
        (reserved, room, Hearers::of(&record))
    }

    fn append(&self, record: &AnyRecord<'_>) -> Appended {
        let record = Measured::new(record, record.timestamp.unwrap_or(1000));
        loop {
            match self.ring.join_or_find_vacancy(&record) {
                (_, Join::Appended(appended)) => return appended,
                (head, Join::Standby) => _ = self.ring.begin(head, record.timestamp, || Time::ZERO),
                (_, Join::Filled { vacancy, .. } | Join::NoBatch(vacancy)) => {
                    let draft = self.slab.draft(&record, PLAN).unwrap();
                    return self.ring.open(vacancy, draft).unwrap();
                }
            }
        }
    }

    /// Runs `meanwhile` between the reserve and the commit of a record, as another thread could.
    fn send_stalled(&self, len: usize, meanwhile: impl Fn()) {
        self.send(&Record::in_place(len, |value: &mut [u8]| {
            meanwhile();
            value.fill(b's');
            true
        }));
    }

    fn take(&mut self) -> CompleteBatch {
        self.ring.seal();
        self.ring.take(&mut self.consumer, &mut self.tickets).unwrap().batch
    }

    /// The index, value and token of each record that it adopted.
    fn adopted(&self) -> Vec<Kept> {
        let records_of = |batch: &CompleteBatch| -> Vec<Kept> {
            assert_eq!(record::stored(batch.records()).count(), batch.count() as usize);
            let kept = (0..).zip(record::stored(batch.records())).filter(|(_, it)| !it.withdrawn);
            kept.map(|(index, stored)| {
                let record = FailedRecord::new(&stored, batch.contents().base_timestamp);
                let value = record.value().unwrap();
                let token = batch.token_of(index).map(|(token, info)| {
                    assert_eq!((info.timestamp, info.key_len), (record.timestamp(), -1));
                    assert_eq!(info.value_len as usize, value.len());
                    token
                });
                (index, String::from_utf8(value.to_vec()).unwrap(), token)
            })
            .collect()
        };
        self.found.runs.iter().flat_map(|run| records_of(&run.batch)).collect()
    }
}

/// The writer of a claim.
struct Unfinished;

impl Fill for Unfinished {
    fn fill(&self, _: &mut [u8]) -> bool {
        true
    }

    fn was_withdrawn(&self) -> bool {
        false
    }

    fn claimant(&self) -> Option<&dyn std::any::Any> {
        Some(self)
    }
}

type Kept = (u32, String, Option<u64>);

fn kept(index: u32, value: &str, token: Option<u64>) -> Kept {
    (index, value.to_owned(), token)
}

fn image(file: &MemoryFile) -> Vec<u8> {
    // SAFETY: each test has one thread.
    unsafe { file.image() }
}

fn inspected(image: &[u8], boot: BootId) -> Vec<Kept> {
    let inventory = inspect(image, boot).unwrap();
    let text = |it: &KeptRecord<'_>| String::from_utf8(it.record.value().unwrap().into()).unwrap();
    inventory
        .runs()
        .flat_map(|run| run.records())
        .map(|it| (it.index, text(&it), it.token))
        .collect()
}

/// Each different image that the file has during `work`, and the one after it.
fn images_during(file: &MemoryFile, work: impl FnOnce()) -> Vec<Vec<u8>> {
    let images = Arc::new(Mutex::new(Vec::new()));
    let seen = images.clone();
    // SAFETY: each test has one thread.
    unsafe { file.watch(move |image| seen.lock().unwrap().push(image.to_vec())) };
    work();
    // SAFETY: as above.
    unsafe { file.watch(|_| ()) };
    let mut images = std::mem::take(&mut *images.lock().unwrap());
    images.push(image(file));
    images.dedup();
    images
}

/// What a producer finds in the image. A reader must find the same, and so must a producer after a
/// crash at any step of that recovery.
fn recovered(crashed: &[u8], opening: Opening) -> (Vec<Kept>, Option<u64>) {
    let found_in = |session: Session| (session.adopted(), session.found.last_tokens.last());
    let (file, mut first) = (MemoryFile::from_image(crashed), None);
    let open = |file: &MemoryFile| found_in(Session::open(file, opening).unwrap());
    let images = images_during(&file, || first = Some(open(&file)));
    let first = first.unwrap();
    assert_eq!(inspected(crashed, opening.boot), first.0);
    for image in images {
        assert_eq!(open(&MemoryFile::from_image(&image)), first);
    }
    first
}

/// The error of opening the image, which must be left as it was.
fn refusal(bytes: &[u8]) -> String {
    let file = MemoryFile::from_image(bytes);
    let error = Session::open(&file, OPENING).err().expect("it was opened");
    assert!(image(&file) == bytes && !file.is_locked());
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().ends_with(&inspect(bytes, BOOT).unwrap_err().to_string()));
    error.to_string()
}

#[test]
fn a_record_and_its_token_appear_at_the_same_step() {
    let file = MemoryFile::new();
    let session = Session::of(&file);
    let mut before = (Vec::new(), None);
    // The first has no token, so the second opens another batch.
    for (index, token) in [(0, None), (0, Some(u64::MAX)), (1, Some(0)), (2, None), (3, Some(7))] {
        let mut record = Record::new("value").timestamp(1000 - i64::from(index));
        record.token = token;
        let record = if index == 1 { record.on_delivery(|_| ()) } else { record };
        let after = ([&before.0[..], &[kept(index, "value", token)]].concat(), token.or(before.1));
        let images = images_during(&file, || session.send(&record));
        let mut found: Vec<_> = images.iter().map(|image| recovered(image, OPENING)).collect();
        found.dedup();
        assert!(found.ends_with(std::slice::from_ref(&after)), "{found:?}");
        assert!(found.len() == 1 || found == [before, after.clone()], "{found:?}");
        before = after;
    }
}

#[test]
fn a_claim_is_recovered_whole_or_not_at_all() {
    let cases =
        [(0, None), (0, Some(0)), (9, Some(8)), (300, Some(3)), (300, Some(99)), (300, None)];
    for ((max, len), is_followed) in cases.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let file = MemoryFile::new();
        let mut session = Session::of(&file);
        let (reserved, room, hearers) = session.claim(max, 1);
        let mut before = Vec::new();
        if is_followed {
            session.send(&Record::new("next").token(2));
            before.push(kept(1, "next", Some(2)));
        }
        let mut after = before.clone();
        after.splice(..0, len.map(|len| kept(0, &"x".repeat(len), Some(1))));
        let info = |len| RecordInfo { timestamp: 1000, key_len: -1, value_len: len as i32 };
        let images = images_during(&file, || match len {
            Some(len) => _ = reserved.commit(&session.slab, room, info(len), hearers),
            None => _ = reserved.withdraw(&session.slab, room, 1000),
        });
        let mut found: Vec<_> = images.iter().map(|image| recovered(image, OPENING).0).collect();
        found.dedup();
        let mut expected = vec![before, after.clone()];
        expected.dedup();
        assert_eq!(found, expected);

        session.send(&Record::new("last").token(3));
        after.push(kept(1 + u32::from(is_followed), "last", Some(3)));
        let is_padded = is_followed && len.is_some_and(|len| len < max);
        for image in images_during(&file, || assert_eq!(session.take().has_padding(), is_padded)) {
            assert_eq!(recovered(&image, OPENING), (after.clone(), Some(3)));
            let next = Session::of(&MemoryFile::from_image(&image));
            assert_eq!(next.found.runs[0].batch.has_padding(), is_padded);
        }
    }
}

#[test]
fn recovery_steps_over_unfinished_records() {
    for has_tokens in [false, true] {
        let (file, crashed) = (MemoryFile::new(), Mutex::new(Vec::new()));
        let session = Session::of(&file);
        let send = |value, token| match has_tokens {
            true => session.send(&Record::new(value).token(token)),
            false => session.send(&Record::new(value)),
        };
        send("a", 1);
        session.send_stalled(0, || {
            session.send_stalled(58, || {
                send("b", 2);
                session.send(&Record::in_place(5, |_: &mut [u8]| false));
                session.send_stalled(300, || {
                    send("c", 3);
                    session.send_stalled(9, || *crashed.lock().unwrap() = image(&file));
                });
            });
        });
        let token = |token| has_tokens.then_some(token);
        let expected = vec![kept(0, "a", token(1)), kept(3, "b", token(2)), kept(6, "c", token(3))];
        assert_eq!(recovered(&crashed.lock().unwrap(), OPENING), (expected, token(3)));
    }
}

#[test]
fn a_record_survives_when_its_batchs_first_writer_has_not_finished() {
    for is_standby in [false, true] {
        let (file, crashed) = (MemoryFile::new(), Mutex::new(Vec::new()));
        let session = Session::of(&file);
        assert!(!is_standby || session.ring.seal_for(session.slab.standby(PLAN).unwrap()));
        session.send_stalled(20, || {
            session.send(&Record::new("second").timestamp(990));
            *crashed.lock().unwrap() = image(&file);
        });
        let crashed = crashed.into_inner().unwrap();
        assert_eq!(recovered(&crashed, OPENING).0, [kept(1, "second", None)]);
        let inventory = inspect(&crashed, BOOT).unwrap();
        let run = inventory.runs().next().unwrap();
        assert_eq!((run.topic(), run.partition()), ("orders", Some(3)));
        assert_eq!(run.records().next().unwrap().record.timestamp(), 990);
    }
}

#[test]
fn taking_a_batch_loses_nothing_whether_or_not_its_tags_can_move() {
    // The tags of 80 records would overlap their copy.
    for (count, value, pages) in [(3, "v", 1), (60, "v", 2), (80, "v", 3)] {
        let file = MemoryFile::new();
        let mut session = Session::of(&file);
        (0..count)
            .for_each(|token| session.send(&Record::new(value).token(token).on_delivery(|_| ())));
        let expected: Vec<_> = (0..count).map(|it| kept(it as u32, value, Some(it))).collect();
        for image in images_during(&file, || assert_eq!(session.take().pages(), pages)) {
            assert_eq!(recovered(&image, OPENING), (expected.clone(), Some(count - 1)));
        }
    }
}

#[test]
fn a_batch_leaves_when_it_is_settled_and_its_marks_never_come_back() {
    let file = MemoryFile::new();
    let mut session = Session::of(&file);
    (0..5).for_each(|token| session.send(&Record::new("old").token(token | 9 << 56)));
    session.send(&Record::in_place(5, |_: &mut [u8]| false));
    let batch = session.take();
    batch.settle(4);
    assert!(session.found.journal.holds(batch.run_id().unwrap()));
    assert_eq!(inspected(&image(&file), BOOT).len(), 5);
    batch.settle(1);
    assert!(!session.found.journal.holds(batch.run_id().unwrap()));
    assert_eq!(recovered(&image(&file), OPENING), (vec![], Some(4 | 9 << 56)));
    drop(batch);
    assert_eq!(session.slab.pages.free(), 8);

    session.send(&Record::new("new").token(1));
    assert_eq!(recovered(&image(&file), OPENING), (vec![kept(0, "new", Some(1))], Some(1)));
    drop(session);
    let tokens = Session::of(&file).found.last_tokens.clone();
    assert_eq!([0, 1, 9].map(|top| tokens.of_writer(top)), [Some(1), None, Some(4 | 9 << 56)]);
}

#[test]
fn a_batch_that_is_dropped_unsettled_stays_and_keeps_its_place_in_the_order() {
    let file = MemoryFile::new();
    let mut session = Session::of(&file);
    session.send(&Record::new("settled"));
    let settled = session.take();
    session.send(&Record::new("first"));
    drop(session.take());
    settled.settle(1);
    drop(settled);
    assert_eq!(session.slab.pages.free(), 7);
    session.send(&Record::new("second"));
    drop(session);
    Session::of(&file).send(&Record::new("third"));
    let values: Vec<_> = Session::of(&file).adopted().into_iter().map(|it| it.1).collect();
    assert_eq!(values, ["first", "second", "third"]);
}

#[test]
fn the_file_is_closed_by_the_last_of_the_journal_and_the_batches() {
    let file = MemoryFile::new();
    let mut session = Session::of(&file);
    assert_eq!(session.found.ending, Ending::New);
    session.send(&Record::new("a"));
    let batch = session.take();
    let Session { slab, ring, found, .. } = session;
    drop(found);
    assert!(file.is_locked());
    assert_eq!(inspect(&image(&file), BOOT).unwrap().ending(), Ending::ProcessDied);
    drop(batch);
    assert!(!file.is_locked());

    let closed = image(&file);
    assert!(!ring.seal_for(slab.standby(PLAN).unwrap()) && image(&file) == closed);
    let after_reboot = Session::open(&file, Opening { boot: NEXT_BOOT, ..OPENING }).unwrap();
    assert_eq!(after_reboot.found.ending, Ending::Closed);
    assert!(!after_reboot.found.runs[0].is_suspect);
}

#[test]
fn the_journal_changes_at_one_stroke() {
    let file = MemoryFile::new();
    let mut session = Session::of(&file);
    session.send(&Record::new("keeps the journal"));
    let journal = &mut session.found.journal;
    let images = images_during(&file, || {
        journal.append(b"one").unwrap();
        journal.append(b"").unwrap();
        assert_eq!(journal.append(&[0; 50]), Err(JournalFull));
        assert_eq!(journal.replace([[0; 30]; 2]), Err(JournalFull));
        journal.replace(["two", "three"]).unwrap();
        journal.append(&[b'x'; 44]).unwrap();
    });
    assert_eq!((journal.len(), journal.capacity(), journal.session()), (64, 64, 1));
    let lens_in = |image: &Vec<u8>| {
        let mut session = Session::of(&MemoryFile::from_image(image));
        session.found.journal.replace(&session.found.entries).unwrap();
        session.found.entries.iter().map(Vec::len).collect::<Vec<_>>()
    };
    let mut seen: Vec<_> = images.iter().map(lens_in).collect();
    seen.dedup();
    assert_eq!(seen, [&[][..], &[3], &[3, 0], &[3, 5], &[3, 5, 44]]);

    let (crashed, check_journal) = (image(&file), |_: &[Vec<u8>]| Err("no such kind".into()));
    let copy = MemoryFile::from_image(&crashed);
    let error = Session::open(&copy, Opening { check_journal, ..OPENING }).err().unwrap();
    assert!(error.to_string().contains("no such kind") && image(&copy) == crashed);
}

#[test]
fn creating_and_resizing_survive_a_crash_at_any_step() {
    let (file, larger) = (MemoryFile::new(), Opening { buffer_memory: 32 << 10, ..OPENING });
    for image in images_during(&file, || drop(Session::of(&file))) {
        assert_eq!(recovered(&image, OPENING), (vec![], None));
    }
    Session::of(&file).send(&Record::new("a").token(5));
    let session = Session::open(&file, larger).unwrap();
    assert_eq!(session.slab.pages.total(), 8, "it was resized with a record in it");
    session.found.runs[0].batch.settle(1);
    let crashed = image(&file);
    assert_eq!(recovered(&crashed, larger), (vec![], Some(5)));
    drop(session);
    assert_eq!(Session::open(&file, larger).unwrap().slab.pages.total(), 16);
    assert_eq!(Session::of(&file).found.last_tokens.last(), Some(5));
    assert_eq!(image(&file).len(), crashed.len());
}

/// A file with two batches that have checksums, one that has none, and a journal.
fn busy_session(file: &MemoryFile) -> Session {
    let mut session = Session::of(file);
    for value in ["first", "second"] {
        session.send(&Record::new(value).token(1));
        session.take();
    }
    (2..5).for_each(|token| session.send(&Record::new("open").token(token)));
    session.found.journal.append(b"entry").unwrap();
    session
}

fn spoil(image: &mut [u8], text: &[u8]) {
    image[image.windows(text.len()).position(|it| it == text).unwrap()] ^= 1;
}

#[test]
fn after_a_crash_of_the_host_only_checksummed_batches_are_left_and_they_stay_suspect() {
    let (file, rebooted) = (MemoryFile::new(), Opening { boot: NEXT_BOOT, ..OPENING });
    let _session = busy_session(&file);
    let mut torn = image(&file);
    spoil(&mut torn, b"second");
    spoil(&mut torn, b"entry");
    assert_eq!(recovered(&torn, rebooted), (vec![kept(0, "first", Some(1))], None));

    let file = MemoryFile::from_image(&torn);
    let session = Session::open(&file, rebooted).unwrap();
    assert_eq!((session.found.ending, session.found.lost_records), (Ending::HostCrashed, 4));
    assert!(session.found.entries.is_empty());
    session.send(&Record::new("new"));
    let again = Session::open(&MemoryFile::from_image(&image(&file)), rebooted).unwrap();
    assert_eq!(again.found.runs.iter().map(|it| it.is_suspect).collect::<Vec<_>>(), [true, false]);

    let (file, unknown) = (MemoryFile::new(), Opening { boot: BootId::default(), ..OPENING });
    let _session = Session::open(&file, unknown).unwrap();
    assert_eq!(inspect(&image(&file), unknown.boot).unwrap().ending(), Ending::HostCrashed);
}

#[test]
fn a_file_that_cannot_be_trusted_is_refused_and_left_alone() {
    let file = MemoryFile::new();
    let _session = busy_session(&file);
    let sound = image(&file);
    let refused = |change: &dyn Fn(&mut Vec<u8>), phrase: &str| {
        let mut bytes = sound.clone();
        change(&mut bytes);
        let error = refusal(&bytes);
        assert!(error.contains(phrase), "{error}");
    };
    refused(&|it| *it = b"\n".to_vec(), "is not a kuring buffer file");
    refused(&|it| it.fill(0), "is not a kuring buffer file");
    for len in [3, 20, HEAD_LEN, FIXED_LEN, sound.len() - 1] {
        refused(&|it| it.truncate(len), &format!("is truncated: it has {len} of"));
    }
    refused(&|it| it.push(0), "was made with");
    refused(&|it| (it[8], it[12]) = (2, !2), "has format version 2");
    refused(&|it| it[8] = 2, "its header");
    refused(&|it| it[16] ^= 1, "its header");
    refused(&|it| spoil(it, b"orders"), "the batch at page 0 has an entry that");
    refused(&|it| spoil(it, b"second"), "the batch at page 1 does not match its checksum");
    refused(&|it| spoil(it, b"\x08open"), "the batch at page 2 has a malformed record");
    refused(&|it| spoil(it, b"entry"), "its journal");
}

#[test]
fn no_change_to_one_byte_of_a_closed_file_goes_unnoticed_and_alters_what_it_holds() {
    let file = MemoryFile::new();
    drop(busy_session(&file));
    let mut bytes = image(&file);
    let held_in = |bytes: &[u8]| {
        let inventory = inspect(bytes, BOOT).ok()?;
        let journal: Vec<_> = inventory.journal().collect();
        let runs: Vec<_> = inventory.runs().collect();
        Some(format!(
            "{journal:?} {runs:?} {:?} {:?}",
            inventory.last_tokens(),
            inspected(bytes, BOOT)
        ))
    };
    let sound = held_in(&bytes).unwrap();
    let status = Status::of(&bytes[..HEAD_LEN], bytes.len() as u64).unwrap().unwrap();
    let entries = status.geometry.entries();
    let is_worth_trying = |at: &usize| *at < HEAD_LEN || entries.contains(at) || bytes[*at] != 0;
    for at in (0..bytes.len()).filter(is_worth_trying).collect::<Vec<_>>() {
        bytes[at] ^= 1 << (at % 8);
        assert!(held_in(&bytes).is_none_or(|held| held == sound), "byte {at}");
        bytes[at] ^= 1 << (at % 8);
    }
}
