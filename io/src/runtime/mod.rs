//! Runs the core's sender, and makes the application's threads and tasks wait for it.
//!
//! `event_loop` is one turn of the sender over a driver, and `sender_thread` repeats it, or
//! `driven` lets the host do so. `compressors` are its worker threads. `blocking` and `yielding` wait
//! for its answers, on a thread and in a task. This module may use `net`, `sasl` and `sys`, and knows
//! nothing of the public handles such as `Producer` and `Topic`.

pub(crate) mod blocking;
mod compressors;
pub(crate) mod driven;
pub(crate) mod event_loop;
pub(crate) mod sender_thread;
pub(crate) mod spinner;
mod timer;
pub(crate) mod yielding;
