//! Which CPUs the library's threads run on, and under which scheduling policy.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::mpsc;
use std::{env, fs};

use kuring::{BearerToken, Builder};
use kuring_testkit::{Cluster, SaslConfig, SaslMechanism};
use rustix::process::{Resource, Rlimit, getpid, setrlimit};
use rustix::thread::{CpuSet, Pid, gettid, sched_getaffinity, sched_setaffinity};

use super::{Task, alone};
use crate::staging::SMALL_SLAB;
use crate::support::*;

fn allowed_cpus() -> Vec<usize> {
    cpus_of(None)
}

fn cpus_of(thread: Option<Pid>) -> Vec<usize> {
    let allowed = sched_getaffinity(thread).unwrap();
    (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect()
}

fn pin(thread: Option<Pid>, cpu: usize) {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(thread, &only).unwrap();
}

/// Says whether the kernel allowed it.
fn set_policy(thread: Option<Pid>, policy: i32) -> bool {
    let priority = i32::from(policy == libc::SCHED_FIFO);
    // SAFETY: the kernel's `sched_param` is one `int`, which the call only reads.
    unsafe {
        libc::syscall(libc::SYS_sched_setscheduler, Pid::as_raw(thread), policy, &priority) == 0
    }
}

/// Makes this thread real-time if it may be, and returns the policy that it then has.
fn become_real_time() -> i32 {
    // The kernel kills this process if a real-time thread runs for half a second without sleeping.
    let micros = Some(500_000);
    setrlimit(Resource::Rttime, Rlimit { current: micros, maximum: micros }).unwrap();
    if !set_policy(None, libc::SCHED_FIFO) {
        // Unlike `eprintln!`, this is not captured by the test harness.
        let _ =
            writeln!(io::stderr(), "NOTE: SCHED_FIFO is refused here, so only CPUs are checked.");
    }
    Task::current().policy()
}

impl Task {
    fn id(&self) -> Option<Pid> {
        Pid::from_raw(self.status("Pid").parse().unwrap())
    }

    /// Field 41 of `stat`, in which the name is field 2.
    fn policy(&self) -> i32 {
        let stat = fs::read_to_string(self.0.join("stat")).unwrap();
        stat.rsplit_once(") ").unwrap().1.split(' ').nth(38).unwrap().parse().unwrap()
    }

    fn placement(&self) -> (Vec<usize>, i32) {
        (cpus_of(self.id()), self.policy())
    }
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
fn the_sender_is_not_pinned_unasked_and_keeps_off_a_pinned_builder(driver: Driver) {
    alone(|| {
        let (rig, cpus) = (Rig::on_one_broker(driver, 1), allowed_cpus());
        let senders_cpus = |settings: &[(&str, &str)]| {
            let _running = rig.start(settings);
            cpus_of(Task::sender().id())
        };
        assert_eq!(senders_cpus(&[]), cpus);
        assert_eq!(senders_cpus(&[("sender.idle", "spin")]), cpus);
        // First the thread that builds, and then the main thread too.
        for thread in [None, Some(getpid())] {
            pin(thread, cpus[0]);
            assert_eq!(senders_cpus(&[]), cpus[1..]);
            assert_eq!(senders_cpus(&[("sender.cpu", &cpus[0].to_string())]), cpus[..1]);
            let both = format!("{},{}", cpus[0], cpus[1]);
            assert_eq!(senders_cpus(&[("sender.cpu", &both)]), cpus[..2]);
        }
    });
}

#[apply(over_both_drivers)]
fn under_taskset_the_sender_stays_inside_unless_it_is_pinned_outside(driver: Driver) {
    const OUTSIDE: &str = "KURING_TEST_CPU_OUTSIDE";
    let cpus = allowed_cpus();
    pin(None, cpus[0]);
    let name_another = |command: &mut std::process::Command| {
        command.env(OUTSIDE, cpus[1].to_string());
    };
    alone_after(name_another, || {
        let rig = Rig::on_one_broker(driver, 1);
        let outside = env::var(OUTSIDE).unwrap().parse().unwrap();
        for (builder, cpu) in
            [(rig.builder(&[]), cpus[0]), (rig.builder(&[]).low_latency(outside), outside)]
        {
            let (_producer, topic) = rig.start_from(builder);
            outcome(send_to(&topic, 0, 0)).unwrap();
            assert_eq!(cpus_of(Task::sender().id()), [cpu]);
        }
        for key in ["sender.cpu", "threads.cpus"] {
            for absent in ["1023", "100000-100003"] {
                let error = rig.builder(&[(key, absent)]).build().unwrap_err();
                let phrases = [&*format!("{key}={absent}: the kernel"), "only on CPUs ["];
                assert_error(&error, ErrorKind::Config, &phrases);
            }
        }
    });
}

#[apply(over_both_drivers)]
fn a_real_time_sender_that_spins_does_not_starve_the_resolver(driver: Driver) {
    alone(|| {
        let (rig, cpus) = (Rig::on_one_broker(driver, 1), allowed_cpus());
        let (senders_cpu, others) = cpus.split_last().unwrap();
        let (tell, started) = mpsc::channel();
        let builder = rig.builder(&[SMALL_SLAB]).low_latency(*senders_cpu);
        let builder = builder
            .set("bootstrap.servers", rig.cluster.bootstrap().replace("127.0.0.1", "localhost"))
            .on_thread_start(move |_| drop(tell.send((gettid(), Task::current().placement()))));
        pin(None, cpus[0]);
        let policy = become_real_time();
        let producer = driver.build(builder);
        let (sender, senders) = started.recv().unwrap();
        let resolver = started.recv_timeout(MOMENT / 3);
        // The machine has other work, so the real-time spinning ends here whatever has happened.
        assert!([Some(sender), None].iter().all(|thread| set_policy(*thread, libc::SCHED_OTHER)));

        assert_eq!(senders, (vec![*senders_cpu], policy));
        let expected = if others.len() > 1 { &others[1..] } else { others };
        let (_, resolver) = resolver.or_else(|_| started.recv_timeout(PATIENCE)).unwrap();
        assert_eq!(resolver, (expected.to_vec(), libc::SCHED_OTHER));
        outcome(send_to(&producer.topic(&rig.topic).unwrap(), 0, 0)).unwrap();
    });
}

/// Runs a producer that needs every kind of thread but Kerberos's and a registry's. Returns the name,
/// the CPUs and the policy that each thread found when it called the hook.
fn threads_at_their_start(rig: &Rig, builder: Builder) -> BTreeMap<String, (Vec<usize>, i32)> {
    let (tell, told) = mpsc::channel();
    let builder = builder
        .set_all(rig.cluster.client_settings())
        .set("bootstrap.servers", rig.cluster.bootstrap().replace("127.0.0.1", "localhost"))
        .set_all([("compression.type", "snappy"), ("compression.threads", "1")])
        .token_provider(|| Ok(BearerToken::new("token", PATIENCE)))
        .on_thread_start(move |name| {
            assert_eq!(Task::current().status("Name"), name);
            tell.send((name.to_owned(), Task::current().placement())).unwrap();
        });
    let (producer, topic) = rig.start_from(builder);
    outcome(send_to(&topic, 0, 0)).unwrap();
    rig.cluster.pause_broker(1).unwrap();
    send_to(&topic, 0, 1);
    pollster::block_on(producer.flush_async(MOMENT)).unwrap_err();
    rig.cluster.resume_broker(1).unwrap();

    let mut started = BTreeMap::new();
    for name in ["sender", "compress", "dns", "token", "login", "timer"] {
        while !started.contains_key(&format!("kuring-{name}")) {
            started.extend([told.recv_timeout(PATIENCE).expect(name)]);
        }
    }
    started
}

fn rig_with_logins() -> Rig {
    let logins = SaslConfig::new(SaslMechanism::OAuthBearer).token("token");
    Rig::on(Cluster::builder().sasl(logins).start().unwrap(), Driver::POLL, TopicConfig::new(1))
}

#[test]
fn every_thread_starts_off_a_pinned_builder_and_only_the_sender_is_real_time() {
    alone(|| {
        let (rig, cpus) = (rig_with_logins(), allowed_cpus());
        pin(None, cpus[0]);
        let policy = become_real_time();
        for (name, found) in threads_at_their_start(&rig, rig.builder(&[])) {
            let expected = if name == "kuring-sender" { policy } else { libc::SCHED_OTHER };
            assert_eq!(found, (cpus[1..].to_vec(), expected), "{name}");
        }
        assert_eq!(Task::current().placement(), (vec![cpus[0]], policy));
    });
}

#[test]
fn threads_cpus_places_every_thread_but_a_pinned_sender() {
    alone(|| {
        let (rig, cpus) = (rig_with_logins(), allowed_cpus());
        let builder = rig.builder(&[]).set("threads.cpus", cpus[0]).set("sender.cpu", cpus[1]);
        for (name, (found, _)) in threads_at_their_start(&rig, builder) {
            assert_eq!(found, [cpus[usize::from(name == "kuring-sender")]], "{name}");
        }
        assert_eq!(allowed_cpus(), cpus);
    });
}

#[test]
fn a_sender_that_spins_on_a_shared_cpu_is_not_real_time() {
    alone(|| {
        let (rig, cpus) = (Rig::on_one_broker(Driver::POLL, 1), allowed_cpus());
        pin(None, cpus[0]);
        become_real_time();
        let builder = rig.builder(&[("sender.idle", "spin")]);
        for builder in [builder.clone(), builder.low_latency(cpus[0])] {
            let (tell, told) = mpsc::channel();
            let _running = rig.start_from(builder.on_thread_start(move |_| {
                tell.send(Task::current().policy()).unwrap();
                // Otherwise a failure would starve this test, and the machine's other work.
                set_policy(None, libc::SCHED_OTHER);
            }));
            assert_eq!(told.recv(), Ok(libc::SCHED_OTHER));
        }
    });
}

#[test]
fn what_the_hook_sets_stays_and_its_panic_stops_nothing() {
    alone(|| {
        let (rig, cpu) = (Rig::on_one_broker(Driver::POLL, 1), allowed_cpus()[0]);
        pin(None, cpu);
        let (_producer, topic) = rig.start_from(rig.builder(&[]).on_thread_start(move |_| {
            pin(None, cpu);
            panic!("on purpose");
        }));
        outcome(send_to(&topic, 0, 0)).unwrap();
        assert_eq!(cpus_of(Task::sender().id()), [cpu]);
    });
}

#[apply(over_both_drivers)]
fn a_driven_producers_threads_leave_the_hosts_cpu_and_the_host_stays_as_it_is(driver: Driver) {
    alone(|| {
        let (rig, cpus) = (Rig::on_one_broker(driver, 1), allowed_cpus());
        let (tell, started) = mpsc::channel();
        let builder = rig
            .builder(&[SMALL_SLAB])
            .set("bootstrap.servers", rig.cluster.bootstrap().replace("127.0.0.1", "localhost"))
            .on_thread_start(move |name| {
                drop(tell.send((name.to_owned(), Task::current().placement())))
            });
        let (producer, _turns) = builder.build_driven().unwrap();
        // A host may pin itself only after it has built its producer.
        pin(None, cpus[0]);
        let policy = become_real_time();
        producer.topic(&rig.topic).unwrap().ready(PATIENCE).unwrap();

        let expected = ("kuring-dns".into(), (cpus[1..].to_vec(), libc::SCHED_OTHER));
        assert_eq!(started.recv(), Ok(expected));
        assert_eq!(Task::current().placement(), (vec![cpus[0]], policy));
    });
}
