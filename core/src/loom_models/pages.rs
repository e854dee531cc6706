//! No page has two owners at once. A word of the bitmap has two pages here, so runs span words.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread::spawn;

use super::model;
use crate::buffer::pages::PageMap;

/// Pages whose every use loom checks for a race.
struct Pages {
    map: PageMap,
    cells: Vec<UnsafeCell<()>>,
}

// SAFETY: only the cells are not `Sync`, and they hold no data that a race could corrupt.
unsafe impl Sync for Pages {}

impl Pages {
    fn new(total: usize) -> Arc<Self> {
        let cells = (0..total).map(|_| UnsafeCell::new(())).collect();
        Arc::new(Self { map: PageMap::new(total), cells })
    }

    fn claim_and_write(&self, len: usize) -> Option<Range<usize>> {
        let run = self.map.claim(len, len, self.map.total())?;
        self.cells[run.clone()].iter().for_each(|cell| cell.with_mut(|_| ()));
        Some(run)
    }
}

#[test]
fn racing_claims_both_succeed_and_do_not_overlap() {
    model(|| {
        let pages = Pages::new(7);
        let other = spawn({
            let pages = pages.clone();
            move || pages.claim_and_write(3).unwrap()
        });
        let (ours, theirs) = (pages.claim_and_write(2).unwrap(), other.join().unwrap());
        assert!(ours.end <= theirs.start || theirs.end <= ours.start);
        assert_eq!(pages.map.free(), 2);
    });
}

#[test]
fn a_claim_that_collides_in_its_second_word_gives_the_first_back() {
    model(|| {
        let pages = Pages::new(4);
        let first = pages.claim_and_write(2).unwrap();
        let other = spawn({
            let pages = pages.clone();
            move || pages.claim_and_write(1).map(|run| pages.map.release_in_model(run))
        });
        pages.map.release_in_model(first);
        if let Some(run) = pages.claim_and_write(3) {
            pages.map.release_in_model(run);
        }
        other.join().unwrap();
        assert_eq!(pages.claim_and_write(4), Some(0..4));
    });
}

#[test]
fn the_next_owner_of_a_page_comes_after_the_last() {
    model(|| {
        let pages = Pages::new(3);
        let use_once = |pages: Arc<Pages>| {
            move || pages.claim_and_write(3).map(|run| pages.map.release_in_model(run))
        };
        let other = spawn(use_once(pages.clone()));
        let ours = use_once(pages.clone())();
        assert!(other.join().unwrap().is_some() || ours.is_some(), "one claim always goes through");
        assert_eq!(pages.map.free(), 3);
    });
}
