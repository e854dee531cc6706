//! Holds the log to what each child is known to have had accepted.

use std::sync::atomic::Ordering::SeqCst;

use super::board::Board;
use super::records::{BURST_MAX, LANES, Name, PARTITIONS};
use crate::support::*;

/// A child's board, as its death left it.
#[derive(Debug)]
pub(super) struct Remains {
    pub(super) is_compressing: bool,
    was_building: bool,
    /// `None` if it died before it knew.
    last_tokens: Option<[u64; LANES]>,
    pub(super) recovered: u64,
    accepted: [u64; LANES],
    not_written: u64,
    unknown: u64,
}

/// What a series of kills amounted to.
#[derive(Debug, Default)]
#[allow(dead_code, reason = "some counts are only printed")]
pub(crate) struct Tally {
    pub(crate) kills: usize,
    pub(crate) kills_in_build: usize,
    pub(crate) kills_with_compression: usize,
    /// Each of these is in the log once and in order.
    pub(crate) accepted: u64,
    /// A record counts once for each child that found it in the file.
    pub(crate) recovered: u64,
    /// Sends that never returned, and whose records are in the log.
    pub(crate) under_way: u64,
    /// How often a record, which is in the log all the same, was reported as unknown.
    pub(crate) unknown: u64,
}

impl Remains {
    pub(super) fn of(board: &Board, is_compressing: bool) -> Self {
        let is_built = board.is_built.load(SeqCst);
        Self {
            is_compressing,
            was_building: board.is_building.load(SeqCst) && !is_built,
            last_tokens: is_built.then(|| board.last_tokens.each_ref().map(|it| it.load(SeqCst))),
            recovered: board.recovered.load(SeqCst),
            accepted: board.accepted.each_ref().map(|it| it.load(SeqCst)),
            not_written: board.not_written.load(SeqCst),
            unknown: board.unknown.load(SeqCst),
        }
    }
}

/// The first `kills` of the `children` were killed.
pub(super) fn audit(rig: &Rig, children: &[Remains], kills: usize) -> Tally {
    let logged = read_log(rig, children);
    let killed = &children[..kills];
    let mut tally = Tally {
        kills,
        kills_in_build: killed.iter().filter(|child| child.was_building).count(),
        kills_with_compression: killed.iter().filter(|child| child.is_compressing).count(),
        ..Tally::default()
    };
    let mut last_tokens = [0; LANES];
    for ((child, remains), logged) in (1..).zip(children).zip(logged) {
        let reported = remains.last_tokens.unwrap_or(last_tokens);
        assert_eq!(reported, last_tokens, "child {child} was told of other last tokens");
        assert_eq!(remains.not_written, 0, "child {child} was told that records were not written");
        for (lane, is_logged) in logged.into_iter().enumerate() {
            let (count, accepted) =
                (is_logged.iter().take_while(|is| **is).count(), remains.accepted[lane]);
            let next = Name { lane, child, number: count as u64 };
            assert!(next.number >= accepted, "{next:?} was accepted, and is lost");
            assert!(
                !is_logged[count..].contains(&true),
                "{next:?} is lost, and a later one is not"
            );
            if let Some(number) = next.number.checked_sub(1) {
                last_tokens[lane] = Name { number, ..next }.token().unwrap_or(0);
            }
            tally.accepted += accepted;
            tally.under_way += next.number - accepted;
        }
        tally.recovered += remains.recovered;
        tally.unknown += remains.unknown;
    }
    tally
}

/// For each child and lane, which records are in the log: of those that were accepted, and the burst
/// after them, whose send may have been under way.
fn read_log(rig: &Rig, children: &[Remains]) -> Vec<[Vec<bool>; LANES]> {
    let blank =
        |child: &Remains| child.accepted.map(|count| vec![false; (count + BURST_MAX) as usize]);
    let mut logged: Vec<_> = children.iter().map(blank).collect();
    let mut latest = [(0, [None; LANES]); PARTITIONS as usize];
    let check = |stored: Stored| {
        let name = Name::of(&stored);
        let place = logged[name.child - 1][name.lane].get_mut(name.number as usize);
        let is_logged = place.unwrap_or_else(|| panic!("{name:?} was never sent"));
        assert!(!std::mem::replace(is_logged, true), "{name:?} is doubled");
        let (latest_child, by_lane) = &mut latest[stored.partition() as usize];
        let before = by_lane[name.lane].replace(name);
        assert!(before < Some(name), "{name:?} is behind {before:?}");
        assert!(*latest_child <= name.child, "{name:?} is behind a record of child {latest_child}");
        *latest_child = name.child;
    };
    rig.cluster.for_each_record(&rig.topic, check).unwrap();
    logged
}
