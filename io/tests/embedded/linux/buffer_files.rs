//! What `buffer.path` does with the file itself: its lock, its mode, its room, and what it refuses.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kuring::{BufferReader, Builder};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::process::{Resource, Rlimit, setrlimit};
use tempfile::TempDir;

use super::alone;
use super::forking::in_child;
use crate::support::*;

const SLAB_LEN: u64 = 1 << 20;

struct Case {
    rig: Rig,
    path: PathBuf,
    folder: TempDir,
}

impl Case {
    fn new(driver: Driver) -> Self {
        let folder = TempDir::new().unwrap();
        Self { rig: Rig::on_one_broker(driver, 1), path: folder.path().join("a buffer"), folder }
    }

    fn at(&self, path: &Path) -> Builder {
        self.rig.builder(&[]).set("buffer.path", path.display()).set("buffer.memory", SLAB_LEN)
    }

    fn builder(&self) -> Builder {
        self.at(&self.path)
    }

    fn assert_private_and_allocated(&self) {
        let metadata = fs::metadata(&self.path).unwrap();
        assert_eq!(metadata.mode() & 0o777, 0o600);
        assert!(metadata.len() > SLAB_LEN && metadata.blocks() * 512 >= metadata.len());
    }

    fn assert_in_use(&self) {
        let error = self.builder().build().unwrap_err();
        assert_error(&error, ErrorKind::System, &["a buffer\" is in use", "its own buffer.path"]);
        assert!(error.is_retriable());
    }
}

#[apply(over_both_drivers)]
fn the_file_is_private_and_has_all_its_room_whoever_made_it(driver: Driver) {
    let case = Case::new(driver);
    drop(case.builder().build().unwrap());
    case.assert_private_and_allocated();

    // As `cp --sparse=always` would copy it, and then as `touch` would make it.
    for bytes in [fs::read(&case.path).unwrap(), Vec::new()] {
        let copy = File::create(&case.path).unwrap();
        copy.set_len(bytes.len() as u64).unwrap();
        let blocks = (0..).step_by(4096).zip(bytes.chunks(4096));
        for (at, block) in blocks.filter(|(_, block)| block.iter().any(|byte| *byte != 0)) {
            copy.write_all_at(block, at).unwrap();
        }
        copy.set_permissions(Permissions::from_mode(0o664)).unwrap();
        let _producer = case.builder().build().unwrap();
        case.assert_private_and_allocated();
    }
}

#[apply(over_both_drivers)]
fn one_producer_has_the_file_until_it_closes(driver: Driver) {
    let case = Case::new(driver);
    let (first, topic) = case.rig.start_from(case.builder());
    case.assert_in_use();
    assert_error(&BufferReader::open(&case.path).unwrap_err(), ErrorKind::System, &["in use"]);
    send_to(&topic, 0, 0);
    first.close(PATIENCE).unwrap();

    let (before, reader) = (fs::read(&case.path).unwrap(), BufferReader::open(&case.path).unwrap());
    assert_eq!(reader.inventory().unwrap().runs().len(), 0);
    case.assert_in_use();
    drop(reader);
    assert!(fs::read(&case.path).unwrap() == before);

    // The first producer's handles are still there.
    let (second, next_topic) = case.rig.start_from(case.builder());
    assert_eq!(topic.send(Record::new("late")).unwrap_err().kind(), ErrorKind::Closed);
    drop((first, topic));
    case.assert_in_use();
    send_to(&next_topic, 0, 1);
    second.close(PATIENCE).unwrap();
    case.rig.assert_log([0, 1]);
}

#[apply(over_both_drivers)]
fn what_is_not_a_sound_buffer_file_is_refused_and_left_alone(driver: Driver) {
    let case = Case::new(driver);
    drop(case.builder().build().unwrap());
    let sound = fs::read(&case.path).unwrap();
    let changed =
        |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    for (bytes, phrase) in [
        (b"bootstrap.servers=localhost\n".to_vec(), "is not a kuring buffer file"),
        (sound[..100_000].to_vec(), "is truncated: it has 100000 of"),
        (changed(8, &[9, 0, 0, 0, !9]), "has format version 9"),
        (changed(600, b"x"), "is damaged"),
    ] {
        fs::write(&case.path, &bytes).unwrap();
        fs::set_permissions(&case.path, Permissions::from_mode(0o644)).unwrap();
        let phrases = ["a buffer\"", phrase];
        assert_error(&case.builder().build().unwrap_err(), ErrorKind::Config, &phrases);
        let reader = BufferReader::open(&case.path).unwrap();
        assert_error(&reader.inventory().unwrap_err(), ErrorKind::Config, &phrases);
        assert!(fs::read(&case.path).unwrap() == bytes);
        assert_eq!(fs::metadata(&case.path).unwrap().mode() & 0o777, 0o644);
    }

    let (folder, pipe) = (case.folder.path(), case.folder.path().join("pipe"));
    mknodat(CWD, &pipe, FileType::Fifo, Mode::RWXU, 0).unwrap();
    for (path, phrase) in [
        (folder, "is a directory"),
        (&folder.join("missing/buffer"), "a directory that does not exist"),
        (&pipe, "is not a regular file"),
    ] {
        assert_error(&case.at(path).build().unwrap_err(), ErrorKind::Config, &[phrase]);
        BufferReader::open(path).unwrap_err();
    }
}

/// On a full tmpfs, taking room for a hole would be a `SIGBUS`.
#[apply(over_both_drivers)]
fn a_sparse_copy_takes_no_room_until_a_producer_has_accepted_it(driver: Driver) {
    let (case, in_memory) = (Case::new(driver), TempDir::new_in("/dev/shm").unwrap());
    let (producer, topic) = case.rig.start_from(case.builder().listener(|_, _| ()));
    topic.send(Record::new("written").token(7)).unwrap();
    producer.close(PATIENCE).unwrap();
    let sound = fs::read(&case.path).unwrap();
    for path in [case.folder.path(), in_memory.path()].map(|it| it.join("copy")) {
        let copy = File::create(&path).unwrap();
        copy.set_len(sound.len() as u64).unwrap();
        let pages = (0..).step_by(4096).zip(sound.chunks(4096));
        for (at, page) in pages.filter(|(_, page)| page.iter().any(|byte| *byte != 0)) {
            copy.write_all_at(page, at).unwrap();
        }
        let room = || copy.metadata().unwrap().blocks() * 512;
        let last_token =
            || BufferReader::open(&path)?.inventory().map(|it| it.last_tokens().last());
        assert_eq!(last_token().unwrap(), Some(7));

        copy.write_all_at(b"x", 600).unwrap();
        assert_error(&last_token().unwrap_err(), ErrorKind::Config, &["is damaged"]);
        assert_error(&case.at(&path).build().unwrap_err(), ErrorKind::Config, &["is damaged"]);
        assert!(room() < 48 << 10, "{path:?} has {} bytes", room());

        copy.write_all_at(&[0], 600).unwrap();
        let producer = case.at(&path).build().unwrap();
        assert_eq!(producer.recovered().unwrap().last_token(), Some(7));
        assert!(room() >= sound.len() as u64);
    }
}

#[apply(over_both_drivers)]
fn too_little_room_is_an_error_from_build_and_takes_none(driver: Driver) {
    alone(|| {
        let case = Case::new(driver);
        setrlimit(Resource::Fsize, Rlimit { current: Some(2 * SLAB_LEN), maximum: None }).unwrap();
        for _ in 0..2 {
            let error = case.builder().set("buffer.memory", 4 * SLAB_LEN).build().unwrap_err();
            assert_error(&error, ErrorKind::System, &["ulimit -f", "lower buffer.memory"]);
            assert!(fs::metadata(&case.path).unwrap().len() < 32 << 10);
            drop(case.builder().build().unwrap());
            case.assert_private_and_allocated();
        }
    });
}

#[apply(over_both_drivers)]
fn a_child_process_neither_changes_the_file_nor_has_a_say_in_its_lock(driver: Driver) {
    alone(|| {
        let case = Case::new(driver);
        let (producer, outcomes) = case.builder().build_polled().unwrap();
        let topic = producer.topic(&case.rig.topic).unwrap();
        outcome(topic.send(Record::new("not polled").token(1)).unwrap()).unwrap();
        producer.close(PATIENCE).unwrap();
        // The outcome is in the file, so the queue has the last hold on it.
        let before = fs::read(&case.path).unwrap();
        let inherited = in_child((producer, topic, outcomes), drop);
        assert!(fs::read(&case.path).unwrap() == before);
        case.assert_in_use();

        let mut program = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let open_files = fs::read_dir(format!("/proc/{}/fd", program.id())).unwrap();
        let mut targets = open_files.filter_map(|it| fs::read_link(it.ok()?.path()).ok());
        assert!(!targets.any(|target| target.ends_with("a buffer")));
        drop(inherited);
        case.builder().build().unwrap();
        program.wait().unwrap();
    });
}
