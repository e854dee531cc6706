//! A descriptor that one thread makes readable to wake another: an eventfd on Linux, and elsewhere a
//! pair of sockets. No call on it blocks.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{read, retry_on_intr, write};

#[derive(Debug)]
pub(crate) struct Doorbell {
    reader: OwnedFd,
    /// An eventfd is its own writer.
    writer: Option<OwnedFd>,
}

impl Doorbell {
    #[cfg(target_os = "linux")]
    pub(crate) fn new() -> io::Result<Self> {
        use rustix::event::{EventfdFlags, eventfd};
        let reader = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { reader, writer: None })
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn new() -> io::Result<Self> {
        let (reader, writer) = std::os::unix::net::UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self { reader: reader.into(), writer: Some(writer.into()) })
    }

    pub(crate) fn ring(&self) {
        let one = 1_u64.to_ne_bytes();
        // This fails only if it is full, and then it is readable already.
        let _ = match &self.writer {
            Some(writer) => retry_on_intr(|| write(writer, &one[..1])),
            None => retry_on_intr(|| write(&self.reader, &one)),
        };
    }

    /// Takes back the rings so far, and says how many they were.
    pub(crate) fn clear(&self) -> u64 {
        let mut bytes = [0; 8];
        match retry_on_intr(|| read(&self.reader, &mut bytes)) {
            Ok(len) if self.writer.is_some() => len as u64,
            Ok(_) => u64::from_ne_bytes(bytes),
            Err(_) => 0,
        }
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}
