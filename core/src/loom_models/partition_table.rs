//! A send reads a whole partition table, while the sender publishes a new one.
#![allow(unsafe_code)]

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread::spawn;

use super::model;
use crate::buffer::published::Published;

/// Loom reports a read that is not ordered after the write which filled it.
struct Table(UnsafeCell<usize>);

// SAFETY: it is written only before it is published, which is what the model checks.
unsafe impl Sync for Table {}

impl Table {
    fn len(&self) -> usize {
        // SAFETY: the cell is written only before the table is published.
        self.0.with(|len| unsafe { *len })
    }
}

fn publish(cell: &Published<Table>, len: usize) {
    let make = || {
        let table = Table(UnsafeCell::new(0));
        // SAFETY: the table is a local variable, which no other thread has yet.
        table.0.with_mut(|cell| unsafe { *cell = len });
        table
    };
    cell.publish(|table| table.len() == len, make);
}

#[test]
fn a_reader_sees_whole_tables_that_stay_valid_while_the_topic_grows() {
    model(|| {
        let cell = Arc::new(Published::new());
        let reader = spawn({
            let cell = cell.clone();
            move || {
                let (first, second): (Option<&Table>, _) = (cell.get(), cell.get());
                (first.map(Table::len), second.map(Table::len))
            }
        });
        publish(&cell, 3);
        publish(&cell, 12);
        let (first, second) = reader.join().unwrap();
        assert!(first <= second && [None, Some(3), Some(12)].contains(&second));
        publish(&cell, 3);
        assert_eq!(cell.get().map(Table::len), Some(3));
    });
}
