//! The buffer file between two processes, and what a crash of the host leaves of it.

use kuring_core::buffer_file::{BootId, inspect};

use crate::simulation::context::Context;

/// Besides the one that was synced.
const VERSIONS_MAX: usize = 3;

pub(super) struct Disk {
    /// The file as the host's page cache has it.
    pub(super) image: Vec<u8>,
    pub(super) device: Device,
    pub(super) boot: BootId,
}

/// What may be on the device. The kernel writes any page back at any time, so each sector is that of
/// some version that the file has had since it was last synced.
#[derive(Default)]
pub(super) struct Device {
    /// The first is the synced one. It is empty in a run whose host never restarts.
    versions: Vec<Vec<u8>>,
    steps_between_versions: u64,
}

impl Disk {
    pub(super) fn new(may_reboot: bool, cx: &mut Context) -> Self {
        let versions = if may_reboot { vec![Vec::new()] } else { Vec::new() };
        let device = Device { versions, steps_between_versions: cx.pick(&[23, 101, 401]) };
        Self { image: Vec::new(), device, boot: BootId([1; 16]) }
    }

    /// The size of the file's slab, if it has one.
    pub(super) fn buffer_memory(&self) -> Option<usize> {
        let inventory = inspect(&self.image, self.boot).expect("a crash leaves a file that opens");
        Some(inventory.buffer_memory()).filter(|len| *len > 0)
    }

    /// The host loses its power, and starts again. Returns whether the file is as it was.
    pub(super) fn reboot(&mut self, cx: &mut Context) -> bool {
        self.boot.0[0] += 1;
        let mut versions = std::mem::take(&mut self.device.versions);
        versions.push(self.image.clone());
        let mut image = match cx.random.u8(..4) {
            0 => cx.random.choice(&versions).unwrap().clone(),
            _ => self.image.clone(),
        };
        let (sector_len, staleness) = (cx.pick(&[512, 4096]), cx.pick(&[0.0, 0.0, 0.05, 0.7]));
        for (at, sector) in (0..).step_by(sector_len).zip(image.chunks_mut(sector_len)) {
            if cx.chance(staleness) {
                let other = cx.random.choice(&versions).unwrap().get(at..).unwrap_or_default();
                let len = other.len().min(sector.len());
                sector[..len].copy_from_slice(&other[..len]);
                sector[len..].fill(0);
            }
        }
        self.device.versions = vec![image.clone()];
        std::mem::replace(&mut self.image, image) == self.image
    }
}

impl Device {
    pub(super) fn sync(&mut self, image: impl FnOnce() -> Vec<u8>) {
        if !self.versions.is_empty() {
            self.versions = vec![image()];
        }
    }

    pub(super) fn write_back_now_and_then(&mut self, step: u64, image: impl FnOnce() -> Vec<u8>) {
        if !self.versions.is_empty() && step.is_multiple_of(self.steps_between_versions) {
            if self.versions.len() > VERSIONS_MAX {
                self.versions.remove(1 + step as usize % VERSIONS_MAX);
            }
            self.versions.push(image());
        }
    }
}
