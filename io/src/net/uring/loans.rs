//! Keeps the frames of zero-copy sends alive while the kernel reads them.
//!
//! The kernel reads such a frame until the peer has acknowledged its bytes, and we call that time a
//! *loan*. A send whose completion has `IORING_CQE_F_MORE` is later followed by a *notification*.
//! The loan ends when the frame is sent and every notification has come.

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
    notifications_due: u32,
    /// `None` while its connection is still sending it.
    frame: Option<Frame>,
}

impl Loans {
    /// Opens the loan of the frame that `connection` is about to send, and returns its key.
    pub(super) fn open(&mut self, connection: ConnectionId) -> usize {
        self.open.insert(Loan { connection, notifications_due: 0, frame: None })
    }

    pub(super) fn expect_notification(&mut self, key: usize) {
        self.open[key].notifications_due += 1;
    }

    /// Records that no more of `frame` will be sent. Returns it, or an empty spare if the kernel
    /// still reads it.
    pub(super) fn finish_sending(&mut self, key: usize, frame: Frame) -> Frame {
        if self.open[key].notifications_due == 0 {
            self.open.remove(key);
            return frame;
        }
        self.open[key].frame = Some(frame);
        self.spares.pop().unwrap_or_default()
    }

    /// If this notification ends the loan, releases the frame's pages and returns its connection's
    /// id.
    pub(super) fn handle_notification(&mut self, key: usize) -> Option<ConnectionId> {
        let loan = &mut self.open[key];
        loan.notifications_due -= 1;
        let mut frame = loan.frame.take_if(|_| loan.notifications_due == 0)?;
        if self.spares.len() < SPARES_MAX {
            frame.refill();
            self.spares.push(frame);
        }
        Some(self.open.remove(key).connection)
    }

    pub(super) fn has_any_for(&self, connection: ConnectionId) -> bool {
        self.open.iter().any(|(_, loan)| loan.connection == connection)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}
