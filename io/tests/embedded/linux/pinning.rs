//! Which CPUs the sender thread runs on.

use rustix::process::getpid;
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

use super::{Task, alone};
use crate::staging::DeadPort;
use crate::support::*;

fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect()
}

fn pin(thread: Option<Pid>, cpu: usize) {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(thread, &only).unwrap();
}

#[apply(over_both_drivers)]
fn sender_cpu_and_low_latency_pin_the_sender_and_no_other_thread(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let (unpinned, cpus) = (Task::current().cpus(), allowed_cpus());
        for cpu in [cpus[0], cpus[cpus.len() - 1]] {
            let lingering = rig.builder(&[LINGER_FOR_EVER]);
            for builder in [rig.builder(&[]).set("sender.cpu", cpu), lingering.low_latency(cpu)] {
                let (_producer, topic) = rig.start_from(builder);
                outcome(send_to(&topic, 0, 0)).unwrap();

                assert_eq!(Task::sender().cpus(), cpu.to_string());
                let others = Task::all().filter(|task| task.status("Name") != "kuring-sender");
                let mut masks = others.map(|task| task.cpus()).filter(|mask| !mask.is_empty());
                assert!(masks.all(|mask| mask == unpinned));
            }
        }
    });
}

#[apply(over_both_drivers)]
fn the_sender_is_not_pinned_unasked_even_by_a_pinned_builder(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let (unpinned, cpus) = (Task::current().cpus(), allowed_cpus());
        let senders_cpus = |settings: &[(&str, &str)]| {
            let _running = rig.start(settings);
            Task::sender().cpus()
        };
        assert_eq!(senders_cpus(&[]), unpinned);
        assert_eq!(senders_cpus(&[("sender.idle", "spin")]), unpinned);
        // First the thread that builds, and then the main thread too.
        for thread in [None, Some(getpid())] {
            pin(thread, cpus[0]);
            assert_eq!(senders_cpus(&[]), unpinned);
            let other = cpus[cpus.len() - 1].to_string();
            assert_eq!(senders_cpus(&[("sender.cpu", &other)]), other);
        }
    });
}

#[apply(over_both_drivers)]
fn a_process_confined_to_one_cpu_keeps_the_sender_there(driver: Driver) {
    let cpu = allowed_cpus()[0];
    pin(None, cpu);
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        for outside in [cpu + 1, 100_000] {
            let error = rig.builder(&[]).low_latency(outside).build().unwrap_err();
            let phrases = [&*format!("sender.cpu={outside}"), &format!("only on CPUs [{cpu}]")];
            assert_error(&error, ErrorKind::Config, &phrases);
        }
        let _running = rig.start(&[]);
        assert_eq!(Task::sender().cpus(), cpu.to_string());
    });
}

#[test]
fn no_thread_inherits_the_pin_of_the_sender_or_of_an_async_caller() {
    alone(|| {
        let rig = Rig::on_one_broker(Driver::POLL, 1);
        let (unpinned, cpu) = (Task::current().cpus(), allowed_cpus()[0]);
        let settings = [("compression.type", "snappy"), ("compression.threads", "1")];
        let (_producer, topic) = rig.start_from(rig.builder(&settings).set("sender.cpu", cpu));
        outcome(send_to(&topic, 0, 0)).unwrap();
        pin(None, cpu);
        let port = DeadPort::new();
        let unreachable = Driver::POLL.producer(&port.address(), &[]);
        pollster::block_on(unreachable.topic("t").unwrap().ready_async(MOMENT)).unwrap_err();

        for name in ["kuring-compress", "kuring-timer"] {
            let thread = Task::all().find(|task| task.status("Name") == name);
            assert_eq!(thread.map(|task| task.cpus()), Some(unpinned.clone()), "{name}");
        }
    });
}
