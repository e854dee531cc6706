//! Choosing a backend, with and without a sandbox that refuses io_uring.

use std::{io, thread};

use kuring::{Backend, Producer};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::*;

/// Makes a system call fail on this thread, and on the threads that it starts.
fn refuse(call: libc::c_long, errno: i32) {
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
