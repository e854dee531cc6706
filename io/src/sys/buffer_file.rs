//! Opening, locking, allocating and mapping the file of `buffer.path`. The core knows what is in it.
#![allow(unsafe_code)]

use std::fs::{File, OpenOptions, Permissions, TryLockError};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use kuring_core::base::fork::Origin;
use kuring_core::base::text::quoted;
use kuring_core::buffer_file::{BootId, Inventory, OpenFile, Opening, Storage, inspect};
use kuring_core::config::Config;
use kuring_core::types::error::{Error, ErrorKind, Failure};
use memmap2::{Mmap, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, SeekFrom, seek};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::mutex::lock;

const OWNER_ONLY: u32 = 0o600;

/// Opens the producer's buffer file, if it is to have one.
pub(crate) fn open(config: &Config) -> Result<Option<OpenFile>, Error> {
    let Some(path) = &config.buffer_path else { return Ok(None) };
    let opening = Opening {
        buffer_memory: config.buffer_memory,
        boot: boot_id(),
        seed: fastrand::u64(..),
        journal_len: None,
        check_journal: kuring_core::journal::check,
    };
    let file = LockedFile::open(path.as_ref(), Access::Producer)?;
    OpenFile::open(Box::new(file), opening).map(Some)
}

/// A buffer file that is open for reading. No producer can open it meanwhile.
#[derive(Debug)]
pub struct BufferReader {
    map: Mmap,
    file: LockedFile,
}

impl BufferReader {
    /// Fails if the file cannot be read, or a producer has it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = LockedFile::open(path, Access::Reader)?;
        let map = file.view().map_err(|error| failed("read", path, error))?;
        Ok(Self { map, file })
    }

    /// Checks the file, and finds what it holds.
    pub fn inventory(&self) -> Result<Inventory<'_>, Error> {
        inspect(&self.map, boot_id()).map_err(|why| refused(&self.file.path, why).into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Producer,
    Reader,
}

#[derive(Debug)]
struct LockedFile {
    /// It is closed on `exec`, so a program that the process starts does not keep the lock.
    file: File,
    path: PathBuf,
    map: Mutex<Option<Arc<MmapRaw>>>,
    origin: Origin,
}

impl LockedFile {
    fn open(path: &Path, access: Access) -> Result<Self, Failure> {
        let writes = access == Access::Producer;
        let mut options = OpenOptions::new();
        options.read(true).write(writes).create(writes).mode(OWNER_ONLY);
        // Without these, a pipe could block the call, and a terminal could become the process's own.
        options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let file = options.open(path).map_err(|error| match error.kind() {
            io::ErrorKind::IsADirectory => refused(path, "is a directory; name a file in it"),
            io::ErrorKind::NotFound if writes => {
                refused(path, "is in a directory that does not exist; create that first")
            }
            io::ErrorKind::PermissionDenied => {
                let what = format!(
                    "cannot open the buffer file {}: {error}; user {} needs access to it and to \
                     its directory",
                    name_of(path),
                    rustix::process::geteuid().as_raw()
                );
                Failure::new(ErrorKind::System, what).with_source(error)
            }
            _ => failed("open", path, error),
        })?;
        let metadata = file.metadata().map_err(|error| failed("open", path, error))?;
        if !metadata.is_file() {
            return Err(refused(path, "is not a regular file; give another path"));
        }
        // Its owner could read every record, and add records of their own.
        if writes && metadata.uid() != rustix::process::geteuid().as_raw() {
            let why = format!(
                "belongs to user {}; run as that user, or give another path",
                metadata.uid()
            );
            return Err(refused(path, why));
        }
        match if writes { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => {
                Ok(Self { file, path: path.into(), map: Mutex::new(None), origin: Origin::here() })
            }
            Err(TryLockError::Error(error)) => Err(failed("lock", path, error)),
            Err(TryLockError::WouldBlock) => {
                let by_whom = match access {
                    Access::Producer => {
                        "another producer, or by `kuring buffer`; close that one first, or give \
                         each producer its own buffer.path"
                    }
                    Access::Reader => "a producer; stop that first",
                };
                let what = format!("the buffer file {} is in use by {by_whom}", name_of(path));
                Err(Failure::new(ErrorKind::System, what).retriable(true))
            }
        }
    }

    /// Whether the file is in memory, as on tmpfs.
    fn is_in_memory(&self) -> bool {
        #[cfg(target_os = "linux")]
        return rustix::fs::fstatfs(&self.file)
            .is_ok_and(|system| i128::from(system.f_type) == i128::from(libc::TMPFS_MAGIC));
        #[cfg(not(target_os = "linux"))]
        false
    }

    fn is_sparse(&self) -> io::Result<bool> {
        self.file.metadata().map(|metadata| metadata.blocks() * 512 < metadata.len())
    }

    /// Its bytes, for reading. On tmpfs, even reading a hole through a mapping takes room, and raises
    /// `SIGBUS` if there is none. So what is not a hole is copied instead.
    fn view(&self) -> io::Result<Mmap> {
        if !(self.is_in_memory() && self.is_sparse()?) {
            // SAFETY: the lock keeps other producers from changing the file while the mapping lives.
            return unsafe { Mmap::map(&self.file) };
        }
        let len = usize::try_from(self.len()?).map_err(|_| io::ErrorKind::FileTooLarge)?;
        let (mut copy, mut end) = (MmapOptions::new().len(len).no_reserve_swap().map_anon()?, 0);
        loop {
            let start = match seek(&self.file, SeekFrom::Data(end)) {
                Err(Errno::NXIO) => return copy.make_read_only(),
                start => start?,
            };
            end = seek(&self.file, SeekFrom::Hole(start))?;
            let part = copy.get_mut(start as usize..end as usize);
            self.file.read_exact_at(part.ok_or(io::ErrorKind::UnexpectedEof)?, start)?;
        }
    }

    /// Makes a new file's name last through a crash of the host. A directory that may not be read
    /// cannot be synced, and common file systems do this along with the file anyway.
    fn sync_directory(&self) {
        let directory = self.path.canonicalize().ok().and_then(|it| File::open(it.parent()?).ok());
        let _ = directory.map(|directory| directory.sync_all());
    }
}

// SAFETY: the lock keeps other producers away, and only the file's owner may write to it. Like every
// program that maps a file, this one has to trust that user not to change or shorten it. A mapping
// starts at a page.
unsafe impl Storage for LockedFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_head(&self, head: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(head, 0)
    }

    /// A file that is refused is never written to, so this is where one is made private.
    fn write_head(&self, at: usize, bytes: &[u8]) -> io::Result<()> {
        check_size_limit((at + bytes.len()) as u64)?;
        if self.file.metadata()?.mode() & 0o077 != 0 {
            self.file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
        }
        if at == 0 {
            self.sync_directory();
        }
        self.file.write_all_at(bytes, at as u64)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        *lock(&self.map) = None;
        self.file.set_len(len)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        check_size_limit(len)?;
        let allocate = || rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, len);
        rustix::io::retry_on_intr(allocate).map_err(|error| match error {
            // FreeBSD says the second of ZFS.
            Errno::OPNOTSUPP | Errno::INVAL => io::ErrorKind::Unsupported.into(),
            _ => error.into(),
        })
    }

    /// In memory every page is mapped now, so that no send takes a page fault. On a disk that would
    /// read the whole file, and each page faults again after it is written back anyway.
    fn map(&self) -> io::Result<Arc<MmapRaw>> {
        let mut options = MmapOptions::new();
        if self.is_in_memory() {
            options.populate();
        }
        let map = Arc::new(options.map_raw(&self.file)?);
        Ok(lock(&self.map).insert(map).clone())
    }

    fn view_if_sparse(&self) -> io::Result<Option<Arc<MmapRaw>>> {
        self.is_sparse()?.then(|| Ok(Arc::new(self.view()?.into()))).transpose()
    }

    fn sync(&self) -> io::Result<()> {
        lock(&self.map).as_ref().map_or(Ok(()), |map| map.flush())?;
        self.file.sync_all()
    }

    /// Closing the file would not do it: the mapping shares the lock, and so does a forked child.
    fn unlock(&self) {
        if !self.origin.is_a_parent() {
            let _ = self.file.unlock();
        }
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        self.unlock();
    }
}

impl fmt::Display for LockedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name_of(&self.path))
    }
}

/// The system would kill the process, with `SIGXFSZ`, for making a file longer than its limit.
fn check_size_limit(len: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if len > limit => Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("`ulimit -f` limits this process's files to {limit} bytes"),
        )),
        _ => Ok(()),
    }
}

fn name_of(path: &Path) -> String {
    quoted(&path.to_string_lossy())
}

fn refused(path: &Path, why: impl fmt::Display) -> Failure {
    Failure::new(ErrorKind::Config, format!("the buffer file {} {why}", name_of(path)))
}

fn failed(to: &str, path: &Path, error: io::Error) -> Failure {
    let what = format!("cannot {to} the buffer file {}: {error}", name_of(path));
    Failure::new(ErrorKind::System, what).with_source(error)
}

/// Where the system does not say, every end but a close is taken for a crash of the host.
fn boot_id() -> BootId {
    let id = |text: String| u128::from_str_radix(&text.trim().replace('-', ""), 16).ok();
    BootId(boot_uuid().and_then(id).unwrap_or(0).to_be_bytes())
}

#[cfg(not(target_os = "macos"))]
fn boot_uuid() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

#[cfg(target_os = "macos")]
fn boot_uuid() -> Option<String> {
    let mut text = [0_u8; 64];
    let (name, mut len) = (c"kern.bootsessionuuid", text.len());
    // SAFETY: the name ends with a zero, `text` has room for `len` bytes, and nothing is set.
    let code = unsafe {
        libc::sysctlbyname(
            name.as_ptr(),
            text.as_mut_ptr().cast(),
            &mut len,
            std::ptr::null_mut(),
            0,
        )
    };
    let text = std::ffi::CStr::from_bytes_until_nul(&text).ok().filter(|_| code == 0)?;
    Some(text.to_str().ok()?.to_owned())
}
