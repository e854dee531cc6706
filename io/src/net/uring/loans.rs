//! Frames that were sent without a copy. The kernel reads them until the peer has acknowledged
//! their bytes, and says so with one *notice* for each send that promised one.

use kuring_core::sender::{ConnectionId, Frame};
use slab::Slab;

/// Enough that a steady stream allocates no frames.
const SPARES_MAX: usize = 8;

#[derive(Default)]
pub(super) struct Loans {
    open: Slab<Loan>,
    spares: Vec<Frame>,
}

struct Loan {
    connection: ConnectionId,
    notices_due: u32,
    /// `None` while its connection is still sending it.
    frame: Option<Frame>,
}

impl Loans {
    /// Opens the loan of the frame that `connection` is about to send, and returns its key.
    pub(super) fn open(&mut self, connection: ConnectionId) -> usize {
        self.open.insert(Loan { connection, notices_due: 0, frame: None })
    }

    pub(super) fn expect_notice(&mut self, key: usize) {
        self.open[key].notices_due += 1;
    }

    /// No more of `frame` will be sent. Returns it, or a spare if the kernel still reads it.
    pub(super) fn exchange(&mut self, key: usize, frame: Frame) -> Frame {
        if self.open[key].notices_due == 0 {
            self.open.remove(key);
            return frame;
        }
        self.open[key].frame = Some(frame);
        self.spares.pop().unwrap_or_default()
    }

    /// If this notice ends the loan, it lets go of the frame's pages and returns the borrower.
    pub(super) fn hear_notice(&mut self, key: usize) -> Option<ConnectionId> {
        let loan = &mut self.open[key];
        loan.notices_due -= 1;
        let mut frame = loan.frame.take_if(|_| loan.notices_due == 0)?;
        if self.spares.len() < SPARES_MAX {
            frame.refill();
            self.spares.push(frame);
        }
        Some(self.open.remove(key).connection)
    }

    pub(super) fn any_of(&self, connection: ConnectionId) -> bool {
        self.open.iter().any(|(_, loan)| loan.connection == connection)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}
