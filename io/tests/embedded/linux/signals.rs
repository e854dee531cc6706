//! The host's signals never land on a thread of ours.

use std::sync::mpsc;

use kuring::BearerToken;
use libc::{SIGBUS, SIGCHLD, SIGHUP, SIGINT, SIGSEGV, SIGTERM, SIGUSR1};

use super::{Task, alone};
use crate::staging::DeadPort;
use crate::support::*;

fn blocks(task: &Task, signal: i32) -> bool {
    u64::from_str_radix(&task.status("SigBlk"), 16).unwrap() >> (signal - 1) & 1 == 1
}

#[track_caller]
fn assert_leaves_signals_to_the_host(task: &Task) {
    let name = task.status("Name");
    for signal in [SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGCHLD, libc::SIGRTMIN()] {
        assert!(blocks(task, signal), "{name} takes signal {signal}");
    }
    for signal in [SIGSEGV, SIGBUS] {
        assert!(!blocks(task, signal), "{name} blocks signal {signal}");
    }
}

#[apply(over_both_drivers)]
fn every_thread_blocks_them_and_the_caller_keeps_its_mask(driver: Driver) {
    alone(|| {
        let (port, mask) = (DeadPort::new(), Task::current().status("SigBlk"));
        let settings = [
            ("compression.type", "snappy"),
            ("compression.threads", "1"),
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "OAUTHBEARER"),
        ];
        let (tell, asked) = mpsc::channel();
        let provider = move || {
            tell.send(())?;
            Ok(BearerToken::new("token", PATIENCE))
        };
        let builder = driver.builder(&port.address(), &settings).token_provider(provider);
        let producer = driver.build(builder);
        asked.recv_timeout(PATIENCE).unwrap();
        pollster::block_on(producer.topic("t").unwrap().ready_async(MOMENT)).unwrap_err();

        for name in ["kuring-sender", "kuring-compress", "kuring-token", "kuring-timer"] {
            let find = || Task::all().find(|task| task.status("Name") == name);
            wait_until(name, || find().is_some());
            assert_leaves_signals_to_the_host(&find().unwrap());
        }
        assert_eq!(Task::current().status("SigBlk"), mask);
    });
}
