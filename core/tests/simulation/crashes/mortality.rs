//! The moment of a process's death.
//!
//! A *step* is a point at which a process can die: on either side of each store to the file whose order
//! matters, on either side of each outcome that it hands over, before each turn of the sender, and
//! before each of its actions. Its death is a copy of the file at that step. The code then runs on to
//! the end of the call, but nothing that it does reaches the copy, the network or the application.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use kuring_core::buffer_file::{MemoryFile, Storage};
use memmap2::MmapRaw;

use super::disk::Device;

/// Whether a process lives, and its view of the file. Clones are the same process.
#[derive(Clone)]
pub(super) struct Vitals {
    file: MemoryFile,
    state: Arc<Mutex<State>>,
}

struct State {
    /// Steps are numbered through all the processes of a run.
    step: u64,
    dies_at: u64,
    /// How many steps it survives once it begins to hand a failure over.
    steps_after_a_failure: Option<u64>,
    /// The file as its death left it.
    remains: Option<Vec<u8>>,
    device: Device,
}

impl Vitals {
    pub(super) fn new(image: &[u8], device: Device, step: u64) -> Self {
        let state =
            State { step, dies_at: u64::MAX, steps_after_a_failure: None, remains: None, device };
        let state = Arc::new(Mutex::new(state));
        let (file, watching) = (MemoryFile::from_image(image), state.clone());
        // SAFETY: a run has one thread.
        unsafe { file.watch(move |image| watching.lock().unwrap().take_step(|| image.to_vec())) };
        Self { file, state }
    }

    pub(super) fn storage(&self) -> Box<dyn Storage> {
        Box::new(OnDevice { file: self.file.storage(), vitals: self.clone() })
    }

    pub(super) fn holds_lock(&self) -> bool {
        self.file.is_locked()
    }

    /// Returns whether the process has survived the step.
    pub(super) fn step(&self) -> bool {
        self.state().take_step(|| self.image());
        !self.is_dead()
    }

    /// It survives this many more steps at most.
    pub(super) fn die_in(&self, steps: u64) {
        let mut state = self.state();
        state.dies_at = state.dies_at.min(state.step + steps);
    }

    pub(super) fn die_after_a_failure(&self, steps: u64) {
        self.state().steps_after_a_failure = Some(steps);
    }

    pub(super) fn note_failure(&self) {
        let steps = self.state().steps_after_a_failure;
        steps.into_iter().for_each(|steps| self.die_in(steps));
    }

    pub(super) fn kill(&self) {
        self.state().remains.get_or_insert_with(|| self.image());
    }

    pub(super) fn is_dead(&self) -> bool {
        self.state().remains.is_some()
    }

    /// Ends the process if it lives, and gives the file, its device and the next step's number.
    pub(super) fn leave(&self) -> (Vec<u8>, Device, u64) {
        self.kill();
        let mut state = self.state();
        let image = state.remains.replace(Vec::new()).unwrap_or_default();
        (image, std::mem::take(&mut state.device), state.step)
    }

    fn image(&self) -> Vec<u8> {
        // SAFETY: a run has one thread.
        unsafe { self.file.image() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn take_step(&mut self, image: impl Fn() -> Vec<u8>) {
        if self.remains.is_none() {
            self.device.write_back_now_and_then(self.step, &image);
            self.remains = (self.step >= self.dies_at).then(image);
            self.step += 1;
        }
    }
}

/// The file in memory, with a device that notices when it is synced.
struct OnDevice {
    file: Box<dyn Storage>,
    vitals: Vitals,
}

// SAFETY: it is the storage that it wraps, and only reads the file besides.
unsafe impl Storage for OnDevice {
    fn len(&self) -> io::Result<u64> {
        self.file.len()
    }

    fn read_head(&self, head: &mut [u8]) -> io::Result<()> {
        self.file.read_head(head)
    }

    fn write_head(&self, at: usize, bytes: &[u8]) -> io::Result<()> {
        self.file.write_head(at, bytes)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.file.truncate(len)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.file.allocate(len)
    }

    fn map(&self) -> io::Result<Arc<MmapRaw>> {
        self.file.map()
    }

    fn sync(&self) -> io::Result<()> {
        if self.vitals.step() {
            self.vitals.state().device.sync(|| self.vitals.image());
        }
        Ok(())
    }

    fn unlock(&self) {
        self.file.unlock();
    }

    fn step(&self) {
        self.file.step();
    }
}

impl fmt::Display for OnDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}
