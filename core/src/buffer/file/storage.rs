//! What the core needs from the file behind a slab, and a stand-in for tests that has no file.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use memmap2::{MmapMut, MmapRaw};

/// An open file. It is displayed as its name.
///
/// # Safety
/// From the first call until [`unlock`](Self::unlock), only the caller may change the file, and
/// [`map`](Self::map) must give all of its bytes, readable and writable, at an address that is a
/// multiple of 8. What [`view_if_sparse`](Self::view_if_sparse) gives must be readable.
#[expect(clippy::len_without_is_empty, reason = "it is the length of a file")]
pub unsafe trait Storage: fmt::Display + Send + Sync {
    /// Its length in bytes.
    fn len(&self) -> io::Result<u64>;

    /// Fills `head` from the start of the file.
    fn read_head(&self, head: &mut [u8]) -> io::Result<()>;

    /// Writes within the first sector, all at once or not at all.
    fn write_head(&self, at: usize, bytes: &[u8]) -> io::Result<()>;

    /// Shortens the file. No earlier mapping is used after this.
    fn truncate(&self, len: u64) -> io::Result<()>;

    /// Lengthens the file with zeros if it is shorter, and gives every byte of it room on its device.
    /// No earlier mapping is used after this.
    fn allocate(&self, len: u64) -> io::Result<()>;

    /// Maps the whole file, which is not empty.
    fn map(&self) -> io::Result<Arc<MmapRaw>>;

    /// If some of the file has no room on its device, gives its bytes for reading, and takes no room.
    fn view_if_sparse(&self) -> io::Result<Option<Arc<MmapRaw>>> {
        Ok(None)
    }

    /// Waits until all that has been written would survive a crash of the host.
    fn sync(&self) -> io::Result<()>;

    /// Lets another producer have the file. Nothing reads or writes it through this value afterwards.
    fn unlock(&self);

    /// With debug assertions, this is called before and after each store whose order matters.
    fn step(&self) {}
}

type Watcher = Box<dyn FnMut(&[u8]) + Send>;

/// A file in plain memory, of which a test can take a copy at any moment. Clones are the same file.
#[derive(Clone, Default)]
pub struct MemoryFile(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<Contents>,
    watcher: Mutex<Option<Watcher>>,
}

#[derive(Default)]
struct Contents {
    /// `None` while the file is empty.
    map: Option<Arc<MmapRaw>>,
    is_locked: bool,
}

impl MemoryFile {
    /// An empty file.
    pub fn new() -> Self {
        Self::default()
    }

    /// A file with a copy of these bytes.
    pub fn from_image(image: &[u8]) -> Self {
        let file = Self::new();
        file.contents().map = mapped(image, image.len()).expect("memory for the file");
        file
    }

    /// Locks the file for a producer. It panics if one has it already.
    pub fn storage(&self) -> Box<dyn Storage> {
        let was_locked = std::mem::replace(&mut self.contents().is_locked, true);
        assert!(!was_locked, "the file is in use");
        Box::new(Locked(self.clone(), Mutex::new(true)))
    }

    /// Whether a producer has the file.
    pub fn is_locked(&self) -> bool {
        self.contents().is_locked
    }

    /// Its bytes, unless a producer has it.
    pub fn closed_image(&self) -> Option<Vec<u8>> {
        let contents = self.contents();
        // SAFETY: nothing writes to a file that is not locked, and it cannot be locked meanwhile.
        (!contents.is_locked).then(|| unsafe { contents.bytes() }.to_vec())
    }

    /// The bytes that the file would have if the process died now.
    ///
    /// # Safety
    /// No other thread may write to the file during the call.
    pub unsafe fn image(&self) -> Vec<u8> {
        // SAFETY: the caller guarantees that nothing writes during the copy.
        unsafe { self.contents().bytes().to_vec() }
    }

    /// Shows `watcher` the file around each [step](Storage::step), and each change of its header.
    ///
    /// # Safety
    /// From now on, no two threads may use the file's producer at once.
    pub unsafe fn watch(&self, watcher: impl FnMut(&[u8]) + Send + 'static) {
        *locked(&self.0.watcher) = Some(Box::new(watcher));
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        locked(&self.0.state)
    }
}

impl Contents {
    /// # Safety
    /// Nothing may write to the file while the slice lives.
    unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is initialized and lives as long as `self`, and the caller guarantees
        // that nothing writes to it.
        self.map
            .as_ref()
            .map_or(&[], |it| unsafe { std::slice::from_raw_parts(it.as_ptr(), it.len()) })
    }

    fn len(&self) -> usize {
        self.map.as_ref().map_or(0, |map| map.len())
    }
}

fn mapped(bytes: &[u8], len: usize) -> io::Result<Option<Arc<MmapRaw>>> {
    if len == 0 {
        return Ok(None);
    }
    let (mut map, kept) = (MmapMut::map_anon(len)?, bytes.len().min(len));
    map[..kept].copy_from_slice(&bytes[..kept]);
    Ok(Some(Arc::new(map.into())))
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for MemoryFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryFile").field("len", &self.contents().len()).finish()
    }
}

/// A file in memory, and whether this value still has its lock. Only this module's callers can use
/// it, and they change its length and its header only while nothing else uses it.
struct Locked(MemoryFile, Mutex<bool>);

impl Locked {
    fn set_len(&self, len: usize) -> io::Result<()> {
        let mut contents = self.0.contents();
        if contents.len() != len {
            // SAFETY: the length changes only while the file is being opened, when it has no writer.
            contents.map = mapped(unsafe { contents.bytes() }, len)?;
        }
        Ok(())
    }
}

// SAFETY: `MemoryFile::storage` makes only one of these at a time, nothing else of `MemoryFile`
// writes, and an anonymous mapping is aligned to a page.
unsafe impl Storage for Locked {
    fn len(&self) -> io::Result<u64> {
        Ok(self.0.contents().len() as u64)
    }

    fn read_head(&self, head: &mut [u8]) -> io::Result<()> {
        // SAFETY: the header is read only while the file is being opened, when it has no writer.
        unsafe { head.copy_from_slice(&self.0.contents().bytes()[..head.len()]) };
        Ok(())
    }

    fn write_head(&self, at: usize, bytes: &[u8]) -> io::Result<()> {
        self.step();
        self.set_len((self.len()? as usize).max(at + bytes.len()))?;
        // SAFETY: the file has just been made long enough. The header is written only while the file
        // is opened or closed, when nothing else reads or writes it.
        unsafe { self.map()?.as_mut_ptr().add(at).copy_from(bytes.as_ptr(), bytes.len()) };
        self.step();
        Ok(())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len as usize).map(|()| self.step())
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.set_len(self.len()?.max(len) as usize).map(|()| self.step())
    }

    fn map(&self) -> io::Result<Arc<MmapRaw>> {
        self.0.contents().map.clone().ok_or_else(|| io::ErrorKind::InvalidInput.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn unlock(&self) {
        if std::mem::take(&mut *locked(&self.1)) {
            self.0.contents().is_locked = false;
        }
    }

    fn step(&self) {
        if let Some(watcher) = &mut *locked(&self.0.0.watcher) {
            let contents = Contents { map: self.0.contents().map.clone(), is_locked: true };
            // SAFETY: the caller of `watch` guarantees that only this thread is using the file.
            watcher(unsafe { contents.bytes() });
        }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        self.unlock();
    }
}

impl fmt::Display for Locked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("in memory")
    }
}
