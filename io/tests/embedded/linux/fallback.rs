//! Choosing a backend, with and without a sandbox that refuses io_uring.

use std::{io, thread};

use kuring::{Backend, Producer};
use rustix::process::{Resource, Rlimit, Uid, getuid, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::*;

/// Makes a system call fail on this thread, and on the threads that it starts.
pub(super) fn refuse(call: libc::c_long, errno: i32) {
    let (rules, refusal) = ([(call, Vec::new())].into(), SeccompAction::Errno(errno as u32));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

#[test]
fn the_default_is_io_uring_unless_the_kernel_refuses_it() {
    let driver = Driver::io_uring();
    let rig = Rig::on_one_broker(driver, 1);
    let (_producer, topic) = rig.start_from(Producer::builder(rig.cluster.bootstrap()));
    rig.assert_log_is_as(&all_written([send_to(&topic, 0, 0)]));
}

#[test]
fn in_a_sandbox_auto_falls_back_and_io_uring_is_an_error() {
    let is_allowed_outside = Driver::io_uring().backend == Backend::IoUring;
    for (call, errno) in [
        (libc::SYS_io_uring_setup, libc::EPERM),
        (libc::SYS_io_uring_setup, libc::ENOSYS),
        (libc::SYS_io_uring_register, libc::EPERM),
        (libc::SYS_io_uring_enter, libc::EPERM),
    ] {
        let rig = Rig::on_one_broker(Driver::POLL, 1);
        let sandboxed = || {
            refuse(call, errno);
            let builder = || Producer::builder(rig.cluster.bootstrap());
            (builder().build().unwrap(), builder().set("io.backend", "io_uring").build())
        };
        let (producer, insisting) = thread::scope(|scope| scope.spawn(sandboxed).join().unwrap());

        assert_eq!(producer.backend(), Backend::Poll);
        let refusal = producer.io_uring_refusal().map(io::Error::to_string).unwrap();
        // An outer sandbox may have refused first, in its own way.
        assert!(!is_allowed_outside || refusal == io::Error::from_raw_os_error(errno).to_string());
        let phrases = ["io.backend=io_uring", &refusal, "use auto or poll"];
        assert_error(&insisting.unwrap_err(), ErrorKind::System, &phrases);
        let topic = producer.topic(&rig.topic).unwrap();
        rig.assert_log_is_as(&all_written(send_around(&topic, 1, 0..100)));
    }
}

/// As a container's runtime does it: the filter is in place before the program starts.
#[test]
fn a_program_that_starts_under_dockers_filter_works() {
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    alone_after(
        |_| calls.into_iter().for_each(|call| refuse(call, libc::EPERM)),
        || {
            let (logs, rig) = (Logs::capture(), Rig::new(Driver::POLL, 3));
            let producer = Producer::builder(rig.cluster.bootstrap()).build().unwrap();
            assert_eq!(producer.backend(), Backend::Poll);
            assert_eq!(producer.io_uring_refusal().unwrap().raw_os_error(), Some(libc::EPERM));
            let topic = producer.topic(&rig.topic).unwrap();
            rig.assert_log_is_as(&all_written(send_around(&topic, 3, 0..10_000)));
            assert_eq!((logs.count(&["io_uring is refused"]), logs.warnings().len()), (1, 0));
        },
    );
}

/// Some kernels count rings against the limit. Then the later producers must fall back.
#[test]
fn an_unprivileged_user_with_64_kib_to_lock_has_as_many_producers_as_it_likes() {
    alone(|| {
        let limit = Some(64 << 10);
        setrlimit(Resource::Memlock, Rlimit { current: limit, maximum: limit }).unwrap();
        if getuid().is_root() {
            let nobody = Uid::from_raw(65_534);
            rustix::thread::set_thread_res_uid(nobody, nobody, nobody).unwrap();
        }
        assert_eq!(super::Task::current().status("CapEff"), "0000000000000000");

        let rig = Rig::on_one_broker(Driver::POLL, 1);
        let build = |_| Producer::builder(rig.cluster.bootstrap()).buffer_memory(1 << 20).build();
        let producers: Vec<_> = (0..16).map(build).map(Result::unwrap).collect();
        println!("{:?}", producers.iter().map(Producer::backend).collect::<Vec<_>>());
        let write = |(number, producer): (u64, &Producer)| {
            outcome(send_to(&producer.topic(&rig.topic).unwrap(), 0, number)).unwrap()
        };
        rig.assert_log_is_as(&(0..).zip(&producers).map(write).collect::<Vec<_>>());
    });
}
