//! The buffer file's protocol. The process may die at any store, so each model reads the file around
//! every one, in every interleaving, as the next producer would.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use loom::thread;

use super::Rig;
use crate::buffer::file::{
    BootId, Ending, Found, Geometry, MemoryFile, OpenFile, Opening, inspect,
};
use crate::buffer::ticket::TicketPool;

const BOOT: BootId = BootId([1; 16]);

/// Every store to the file is a point of preemption, so these models take long. They allow one unless
/// `LOOM_MAX_PREEMPTIONS` says otherwise, and `.ci/full` runs them with two.
fn model(check: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(1);
    builder.max_branches = 10_000;
    builder.check(check);
}

/// What the threads know. Loom does not see its lock, so it orders nothing.
#[derive(Default)]
struct Known {
    /// Each record whose send has returned, with those that had returned before it began.
    accepted: Vec<(u8, Vec<u8>)>,
    /// The records that may have left the file.
    settled: Vec<u8>,
}

#[derive(Clone)]
struct Watched {
    rig: Rig,
    file: MemoryFile,
    known: Arc<Mutex<Known>>,
}

impl Watched {
    fn new(pages: usize, batch_records: usize, has_tokens: bool) -> (Self, Found, TicketPool) {
        let (file, mut tickets) = (MemoryFile::new(), TicketPool::new());
        let opening = Opening {
            buffer_memory: 0,
            boot: BOOT,
            seed: 0,
            journal_len: None,
            check_journal: |_| Ok(()),
        };
        let geometry = Geometry { page_shift: 8, pages, journal_len: 0 };
        let open = OpenFile::open_as(file.storage(), geometry, opening).unwrap();
        let (slab, found) = open.into_slab(&mut tickets);
        let known = Arc::new(Mutex::new(Known::default()));
        let seen = known.clone();
        // SAFETY: loom runs one thread at a time.
        unsafe { file.watch(move |image| check(image, &seen.lock().unwrap(), has_tokens)) };
        let rig = Rig { has_tokens, ..Rig::in_slab(slab, batch_records) };
        (Self { rig, file, known }, found, tickets)
    }

    fn send(&self, value: u8) -> bool {
        let before = self.known.lock().unwrap().accepted.iter().map(|(value, _)| *value).collect();
        let is_accepted = self.rig.append(value).is_some();
        let mut known = self.known.lock().unwrap();
        known.accepted.extend(is_accepted.then_some((value, before)));
        check(&self.image(), &known, self.rig.has_tokens);
        is_accepted
    }

    fn spawn(&self, values: &'static [u8]) -> thread::JoinHandle<()> {
        let this = self.clone();
        thread::spawn(move || values.iter().for_each(|value| assert!(this.send(*value))))
    }

    fn image(&self) -> Vec<u8> {
        // SAFETY: loom runs one thread at a time.
        unsafe { self.file.image() }
    }
}

/// The file has every accepted record once, whole and in order, and a last token that is possible.
fn check(image: &[u8], known: &Known, has_tokens: bool) {
    let inventory = inspect(image, BOOT).unwrap();
    let mut found = Vec::new();
    for kept in inventory.runs().flat_map(|run| run.records()) {
        let Some(&[value]) = kept.record.value() else { panic!("a torn record: {kept:?}") };
        assert_eq!(kept.record.timestamp(), value.into());
        assert_eq!(kept.token, has_tokens.then_some(value.into()));
        assert!(!found.contains(&value));
        found.push(value);
    }
    let place = |value: &u8| found.iter().position(|it| it == value);
    let last = inventory.last_tokens().last().map(|token| token as u8);
    assert!(last.is_none_or(|last| found.contains(&last) || known.settled.contains(&last)));
    for (value, before) in &known.accepted {
        assert!(found.contains(value) || known.settled.contains(value), "{value} is lost");
        let is_in_order = before.iter().all(|earlier| place(earlier) < place(value));
        assert!(is_in_order || known.settled.contains(value), "{found:?} is out of order");
        assert!(
            !has_tokens || last.is_some_and(|last| !before.contains(&last)),
            "{last:?} is stale"
        );
    }
}

#[test]
fn a_record_survives_whoever_opens_its_batch() {
    for has_tokens in [false, true] {
        model(move || {
            let (watched, _found, _) = Watched::new(2, 2, has_tokens);
            let other = watched.spawn(&[1]);
            assert!(watched.send(2));
            other.join().unwrap();
        });
    }
}

#[test]
fn a_send_survives_beside_a_stretch_that_is_half_written() {
    for has_tokens in [false, true] {
        model(move || {
            let (watched, _found, _) = Watched::new(2, 4, has_tokens);
            assert!(watched.send(1));
            let other = watched.spawn(&[9]);
            watched.rig.append_stretch([2, 3]).unwrap();
            watched.known.lock().unwrap().accepted.extend([(2, vec![1]), (3, vec![1, 2])]);
            other.join().unwrap();
            check(&watched.image(), &watched.known.lock().unwrap(), has_tokens);
        });
    }
}

#[test]
fn any_writer_of_a_standby_may_finish_first() {
    model(|| {
        let (watched, _found, _) = Watched::new(3, 2, false);
        assert!(watched.rig.stand_by());
        let other = watched.spawn(&[1]);
        assert!(watched.send(2));
        other.join().unwrap();
    });
}

#[test]
fn stamps_follow_the_ring_when_a_standby_races_with_a_send() {
    model(|| {
        let (watched, _found, _) = Watched::new(3, 2, false);
        let writer = watched.spawn(&[1, 2]);
        watched.rig.stand_by();
        writer.join().unwrap();
    });
}

#[test]
fn pages_are_reused_only_after_their_run_is_cut_or_retired() {
    model(|| {
        let (mut watched, _found, mut tickets) = Watched::new(3, 2, true);
        watched.rig.pages_wanted = 2;
        assert!(watched.send(1));
        watched.rig.ring.seal();
        let writer = watched.spawn(&[2]);
        let batch = watched.rig.take(&mut tickets).unwrap().batch;
        watched.known.lock().unwrap().settled.push(1);
        batch.settle(1);
        drop(batch);
        writer.join().unwrap();
    });
}

#[test]
fn a_late_send_never_writes_to_a_file_that_is_closed() {
    model(|| {
        let (watched, found, mut tickets) = Watched::new(1, 2, false);
        let late = watched.clone();
        let writer = thread::spawn(move || late.send(1));
        watched.rig.ring.close();
        drop(found);
        let unlocked = (!watched.file.is_locked()).then(|| watched.image());
        let is_accepted = writer.join().unwrap();
        assert_eq!(watched.rig.take_values(&mut tickets).len(), is_accepted.into());
        assert!(!watched.file.is_locked() && unlocked.is_none_or(|it| it == watched.image()));
        assert_eq!(inspect(&watched.image(), BOOT).unwrap().ending(), Ending::Closed);
    });
}

/// The other models see the stores in the order of the program. This one lets loom delay them, as a
/// compiler could.
#[test]
fn a_mark_comes_after_all_that_it_vouches_for() {
    model(|| {
        let (watched, _found, _) = Watched::new(2, 2, false);
        assert!(watched.rig.stand_by());
        let writer = watched.spawn(&[7]);
        if let Some((bytes, base_timestamp)) =
            watched.rig.slab.first_marked_record(super::RECORD_LEN)
        {
            assert_eq!((bytes[6], base_timestamp), (7, 7));
        }
        writer.join().unwrap();
    });
}
