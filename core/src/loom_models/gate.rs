//! A transaction's gate: the sender ends the transaction only when no send can add to it.

use std::sync::Arc;

use loom::thread;

use super::model;
use crate::accumulator::Gate;
use crate::base::sync::atomic::AtomicUsize;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::types::error::{ErrorKind, Failure};

#[derive(Default)]
struct Shared {
    gate: Gate,
    /// Stands for the rings.
    records: AtomicUsize,
}

/// A send that appends or fails. It returns whether it was let in, and whether it woke the sender.
fn spawn_send(shared: &Arc<Shared>, fails: bool) -> thread::JoinHandle<(bool, bool)> {
    let shared = shared.clone();
    thread::spawn(move || {
        if shared.gate.enter().is_err() {
            return (false, false);
        }
        if fails {
            shared.gate.fail(&Failure::new(ErrorKind::InvalidRecord, "refused").into());
        } else {
            shared.records.fetch_add(1, Relaxed);
        }
        (true, shared.gate.leave())
    })
}

#[test]
fn a_drained_gate_has_shown_every_record_that_it_let_in() {
    model(|| {
        let shared = Arc::new(Shared::default());
        let sends = [(); 2].map(|()| spawn_send(&shared, false));
        shared.gate.ask_to_commit();
        let seen = shared.gate.read().is_drained().then(|| shared.records.load(Relaxed));
        let sends = sends.map(|send| send.join().unwrap());
        match seen {
            Some(seen) => assert_eq!(seen, sends.iter().filter(|(let_in, _)| *let_in).count()),
            None => assert_eq!(sends.iter().filter(|(_, woke)| *woke).count(), 1),
        }
    });
}

#[test]
fn a_send_that_fails_inside_overrules_a_racing_commit() {
    model(|| {
        let shared = Arc::new(Shared::default());
        let send = spawn_send(&shared, true);
        shared.gate.ask_to_commit();
        let reading = shared.gate.read();
        let (was_let_in, _) = send.join().unwrap();
        assert_eq!(shared.gate.read().is_aborting(), was_let_in);
        assert!(!reading.is_drained() || reading.is_aborting() == was_let_in);
    });
}

#[test]
fn of_a_racing_commit_and_abort_one_stands() {
    model(|| {
        let shared = Arc::new(Shared::default());
        let other = shared.clone();
        let abort = thread::spawn(move || other.gate.ask_to_abort());
        shared.gate.ask_to_commit();
        let would_commit = !shared.gate.read().is_aborting();
        assert_ne!(would_commit, abort.join().unwrap());
    });
}

#[test]
fn a_transaction_is_handed_out_or_abandoned_and_never_both() {
    model(|| {
        let shared = Arc::new(Shared::default());
        let other = shared.clone();
        let close = thread::spawn(move || other.gate.abandon());
        shared.gate.ask_to_prepare();
        let is_handed_out = shared.gate.hand_out();
        assert_ne!(is_handed_out, close.join().unwrap());
        assert_ne!(is_handed_out, shared.gate.read().is_aborting());
    });
}
