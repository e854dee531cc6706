//! Holds what the application was told of each transaction against what consumers can read.

use kuring_core::types::error::{ErrorKind, Fate, Recovery};
use kuring_testkit::internal::Model;

use super::worker::{Sent, Story, Told, Worker, group_of};
use crate::simulation::context::Context;
use crate::simulation::draft::id_of;

/// What the logs have of one record.
#[derive(Clone, Copy, Default)]
struct Found {
    place: Option<(i32, i64)>,
    is_committed: bool,
    /// Its topic was deleted at some time, and has not kept what it acknowledged.
    may_be_gone: bool,
}

pub(super) fn audit(worker: &Worker<'_>, model: &Model, is_v2: bool, cx: &mut Context) {
    let (sent, stories) = (worker.sent.borrow(), worker.stories.borrow());
    let mut found = vec![Found::default(); sent.len()];
    for (topic, plan) in worker.scenario.topics.iter().enumerate() {
        read_topic((topic, &plan.name), model, &sent, &mut found, cx);
    }
    for (number, story) in stories.iter().enumerate() {
        let records =
            sent.iter().zip(&found).enumerate().filter(|(_, (sent, _))| sent.story == number);
        let mut visible = Vec::new();
        for (id, (sent, found)) in records {
            check_record(id, sent, *found, story.told);
            visible
                .extend((!found.may_be_gone || found.is_committed).then_some(found.is_committed));
            let was_left_open = story.errors.iter().any(|error| error.kind() == ErrorKind::Closed);
            let is_aborted = found.place.is_some() && !found.is_committed;
            cx.cover_if(was_left_open && is_aborted, "predecessor's records aborted");
        }
        let first_topic = &worker.scenario.topics[0].name;
        let has_offset =
            model.committed_offset(&group_of(number), first_topic, 0).unwrap().is_some();
        assert!(story.has_offsets || !has_offset, "transaction {number} has offsets that failed");
        visible.extend(story.has_offsets.then_some(has_offset));

        let (all, none) = (!visible.contains(&false), !visible.contains(&true));
        let is_as_told = match story.told {
            Told::Committed => all,
            Told::NotCommitted => none,
            Told::InDoubt => all || none,
        };
        assert!(is_as_told, "transaction {number} was {:?}, and shows {visible:?}", story.told);
        cx.cover_if(has_offset, "offsets committed");
        cx.cover_if(story.told == Told::InDoubt && !all, "commit in doubt and absent");
        cx.cover_if(story.told == Told::InDoubt && !none, "commit in doubt and present");
        cx.cover_if(!none && !is_v2, "committed under version 1");
        cx.cover_if(!none && is_v2, "committed under version 2");
        cover_errors(story, cx);
    }
}

fn read_topic(
    (topic, name): (usize, &str),
    model: &Model,
    sent: &[Sent],
    found: &mut [Found],
    cx: &mut Context,
) {
    let was_deleted = model.records_by_incarnation(name, 0).unwrap().len() > 1;
    let own = found.iter_mut().zip(sent).filter(|(_, sent)| sent.draft.topic == topic);
    own.for_each(|(found, _)| found.may_be_gone = was_deleted);
    for partition in 0..model.partition_count(name).unwrap_or(0) {
        let mut last = None;
        for logged in model.uncommitted_records(name, partition).unwrap() {
            let id = id_of(&logged);
            let is_as_sent =
                sent[id].draft.topic == topic && sent[id].draft.has_the_bytes_of(&logged);
            assert!(is_as_sent, "record {id} has changed or gone astray");
            let earlier = found[id].place.replace((partition, logged.offset()));
            assert_eq!(earlier, None, "record {id} is in the log twice");
            assert!(last.replace(id) < Some(id), "record {id} is out of order");
        }
        for logged in model.records(name, partition).unwrap() {
            found[id_of(&logged)].is_committed = true;
        }
        let batches = model.batches(name, partition).unwrap();
        cx.cover_if(
            batches.windows(2).any(|pair| pair[0].producer_id() != pair[1].producer_id()),
            "epochs ran out",
        );
    }
}

fn check_record(id: usize, sent: &Sent, found: Found, told: Told) {
    match sent.receipt.result().unwrap_or_else(|| panic!("record {id} has no outcome")) {
        Ok(written) => {
            // DUPLICATE_SEQUENCE_NUMBER says that a batch is in the log, and not where.
            let is_there = found.place.is_some_and(|(partition, offset)| {
                partition == written.partition() && written.offset().is_none_or(|at| at == offset)
            });
            assert!(found.may_be_gone || is_there, "record {id} is not in the log as {written:?}");
        }
        Err(error) => {
            assert_eq!(told, Told::NotCommitted, "record {id} failed: {error}");
            let is_absent = error.fate() != Some(Fate::NotWritten) || found.place.is_none();
            assert!(is_absent, "record {id} is in the log in spite of {error}");
        }
    }
}

fn cover_errors(story: &Story, cx: &mut Context) {
    let has = |kind| story.errors.iter().any(|error| error.kind() == kind);
    let is_fatal = story.errors.iter().any(|error| error.recovery() == Some(Recovery::Fatal));
    let lost_epoch = story.errors.iter().any(|error| matches!(error.broker_code(), Some(47 | 48)));
    cx.cover_if(has(ErrorKind::Aborted), "commit failed");
    cx.cover_if(has(ErrorKind::Fenced), "producer fenced");
    cx.cover_if(has(ErrorKind::Misuse), "send shut out by a commit");
    cx.cover_if(
        has(ErrorKind::InDoubt) && story.told == Told::Committed,
        "commit repeated after a timeout",
    );
    cx.cover_if(lost_epoch && !is_fatal, "recovered from a transaction's timeout");
}
