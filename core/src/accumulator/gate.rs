//! The gate of a transaction: one word that counts the calls under way in it, and says whether a
//! commit, an abort or a prepare has been asked for.
//!
//! A commit must include every send that was accepted, from any thread, and a send takes no lock. So a
//! send *enters* the gate before it appends, and *leaves* afterwards. Asking for the end *shuts* the
//! gate, and the sender ends the transaction once the last call has left.

use std::sync::OnceLock;

use crate::base::sync::atomic::AtomicUsize;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire};
use crate::types::error::{Cause, Error, ErrorKind, Failure, Recovery};
use crate::types::prepared::Witness;

/// A commit was asked for. It is overruled if [`ABORT`] follows.
const COMMIT: usize = 1;
const ABORT: usize = 2;
/// A prepare was asked for. A commit or an abort may follow.
const PREPARE: usize = 4;
/// The application has been given the prepared transaction's value, and may have saved it. Only the
/// application may end it now.
const HANDED_OUT: usize = 8;
/// A record or a call has failed, perhaps after an abort was asked for.
const FAILED: usize = 16;
/// The application has no handle on it any more.
const DROPPED: usize = 32;
/// The rest of the word counts the calls that have passed the gate and not finished.
const ONE_INSIDE: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Gate {
    word: AtomicUsize,
    /// The first failure. It is set before [`ABORT`] is.
    failure: OnceLock<Error>,
    /// Whether it was committed, or why the producer could not end it.
    ending: OnceLock<Result<bool, Error>>,
    /// Its first record to be acknowledged.
    witness: OnceLock<Witness>,
}

/// The gate at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading(usize);

impl Reading {
    pub(crate) fn is_shut(self) -> bool {
        self.0 & (COMMIT | ABORT | PREPARE) != 0
    }

    /// It is prepared or being prepared, and its end has not been asked for.
    pub(crate) fn is_preparing(self) -> bool {
        self.0 & (COMMIT | ABORT | PREPARE) == PREPARE
    }

    pub(crate) fn is_handed_out(self) -> bool {
        self.0 & HANDED_OUT != 0
    }

    /// It is prepared, and nothing in this producer can ask for its end.
    pub(crate) fn is_left_prepared(self) -> bool {
        self.is_preparing() && self.0 & DROPPED != 0
    }

    pub(crate) fn has_failed(self) -> bool {
        self.0 & FAILED != 0
    }

    pub(crate) fn is_aborting(self) -> bool {
        self.0 & ABORT != 0
    }

    /// Every record that the transaction will ever have is in a ring, and complete.
    pub(crate) fn is_drained(self) -> bool {
        self.is_shut() && self.0 < ONE_INSIDE
    }
}

impl Gate {
    /// The gate of a transaction that another process has prepared.
    pub(crate) fn prepared(witness: Option<Witness>) -> Self {
        let witness = witness.map_or_else(OnceLock::new, OnceLock::from);
        Self { word: AtomicUsize::new(PREPARE | HANDED_OUT), witness, ..Self::default() }
    }

    pub(crate) fn read(&self) -> Reading {
        Reading(self.word.load(Acquire))
    }

    /// Lets a call in, which must then [`leave`](Self::leave).
    #[inline]
    pub(crate) fn enter(&self) -> Result<(), Error> {
        let enter = |word| (!Reading(word).is_shut()).then_some(word + ONE_INSIDE);
        self.word.fetch_update(AcqRel, Acquire, enter).map(drop).map_err(|_| self.why_shut())
    }

    /// Returns whether this was the last call in a shut gate, in which case the sender must be woken.
    #[inline]
    pub(crate) fn leave(&self) -> bool {
        Reading(self.word.fetch_sub(ONE_INSIDE, AcqRel) - ONE_INSIDE).is_drained()
    }

    pub(crate) fn ask_to_commit(&self) {
        self.word.fetch_or(COMMIT, AcqRel);
    }

    /// Says whether it is aborting, which it is not while a commit stands.
    pub(crate) fn ask_to_abort(&self) -> bool {
        let abort = |word| (word & (COMMIT | ABORT) != COMMIT).then_some(word | ABORT);
        self.word.fetch_update(AcqRel, Acquire, abort).is_ok()
    }

    /// Aborts for a drop or a close, unless a commit stands or the transaction has been handed out.
    /// Says whether it did.
    pub(crate) fn abandon(&self) -> bool {
        let abort = |word| (word & (COMMIT | ABORT | HANDED_OUT) == 0).then_some(word | ABORT);
        self.word.fetch_update(AcqRel, Acquire, abort).is_ok()
    }

    /// For a transaction that the drop of its last handle did not [abandon](Self::abandon).
    pub(crate) fn note_dropped(&self) {
        self.word.fetch_or(DROPPED, AcqRel);
    }

    pub(crate) fn ask_to_prepare(&self) {
        self.word.fetch_or(PREPARE, AcqRel);
    }

    /// Says whether the application may have the prepared transaction's value, which it may not once
    /// the end has been asked for.
    pub(crate) fn hand_out(&self) -> bool {
        let hand_out = |word| Reading(word).is_preparing().then_some(word | HANDED_OUT);
        self.word.fetch_update(AcqRel, Acquire, hand_out).is_ok()
    }

    /// A batch of the transaction is in the log at `offset`.
    pub(crate) fn note_written(&self, topic: &str, partition: i32, offset: i64) {
        self.witness.get_or_init(|| Witness { topic: topic.to_owned(), partition, offset });
    }

    pub(crate) fn witness(&self) -> Option<&Witness> {
        self.witness.get()
    }

    /// Rules out a commit. Only the sender and the calls that are inside may do this.
    pub(crate) fn fail(&self, error: &Error) {
        if !self.read().is_aborting() {
            self.failure
                .get_or_init(|| aborted("the transaction has failed", Some(Cause::of(error))));
        }
        self.word.fetch_or(ABORT | FAILED, AcqRel);
    }

    /// Records how the transaction has ended. Only the first call counts.
    pub(crate) fn conclude(&self, ending: Result<bool, Error>) {
        if self.ending.get_or_init(|| ending).is_err() {
            self.word.fetch_or(ABORT, AcqRel);
        }
    }

    /// The result of a commit or of an abort, once it has one.
    pub(crate) fn verdict(&self, commit: bool) -> Option<Result<(), Error>> {
        match self.ending.get() {
            Some(Ok(committed)) if *committed == commit => Some(Ok(())),
            Some(_) => Some(Err(self.why_shut())),
            None => (commit && self.read().is_aborting()).then(|| Err(self.why_shut())),
        }
    }

    /// The result of a flush, if that no longer depends on the records that are on their way.
    pub(crate) fn settled_flush(&self) -> Option<Result<(), Error>> {
        match self.ending.get() {
            Some(Ok(true)) => Some(Ok(())),
            _ => self.read().is_aborting().then(|| Err(self.why_shut())),
        }
    }

    /// The error for a call that comes too late.
    #[cold]
    pub(crate) fn why_shut(&self) -> Error {
        let reading = self.read();
        let misuse = |what| Failure::new(ErrorKind::Misuse, what).into();
        match (self.ending.get(), self.failure.get()) {
            (Some(Err(fatal)), _) => fatal.clone(),
            (Some(Ok(true)), _) => misuse("the transaction is committed; begin another"),
            (None, _) if reading.is_preparing() => {
                misuse("the transaction's prepare has begun; only a commit or an abort may follow")
            }
            (None, _) if !reading.is_aborting() => {
                misuse("the transaction's commit has begun, and only another commit may follow")
            }
            (_, Some(failure)) => failure.clone(),
            (_, None) => aborted("the transaction was aborted", None),
        }
    }
}

fn aborted(what: &str, cause: Option<Cause>) -> Error {
    Failure::new(ErrorKind::Aborted, what).because(cause).advising(Recovery::Abort)
}
