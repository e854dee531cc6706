//! The sender and the other threads. These are kuring's own.

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::{INT_MAX, choice, number};
use crate::config::{BackendChoice, CpuList};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "io.backend",
        default: Value("auto"),
        apply: |c, v| {
            use BackendChoice::{Auto, IoUring, Poll};
            choice(v, &[("auto", Auto), ("io_uring", IoUring), ("poll", Poll)])
                .map(|v| c.backend = v)
        },
        help: "`io_uring`, `poll`, or `auto` for io_uring where the kernel allows it and poll \
               where it does not.",
    },
    Setting {
        key: "io.zero.copy.bytes",
        default: Described("off"),
        apply: |c, v| number(v, 0..=INT_MAX).map(|v| c.zero_copy_from = Some(v)),
        help: "With io_uring on Linux 6.1 or later, a send of at least this many bytes goes to the \
               network card without a copy. It counts against the limit on locked memory, and a \
               connection that the kernel refuses copies instead. Loopback always copies, later \
               and at more cost, so measure it on your own network. It is ignored with `acks=0` \
               and with `buffer.path`.",
    },
    Setting {
        key: "sender.cpu",
        default: Described("not pinned"),
        apply: |c, v| CpuList::parse(v).map(|v| c.sender_cpus = Some(v)),
        help: "The CPU to pin the sender thread to, or a list such as `2-3`. It may be any that the \
               kernel allows, even an isolated one outside the process's affinity. Linux only.",
    },
    Setting {
        key: "sender.idle",
        default: Value("park"),
        apply: |c, v| choice(v, &[("park", false), ("spin", true)]).map(|v| c.sender_spins = v),
        help: "`park` sleeps when there is no work, and a send may have to wake it with a system \
               call. With `linger.ms=0` it first looks for the next record for 30 µs, while that \
               pays. `spin` keeps one core busy so that no send ever does.",
    },
    Setting {
        key: "threads.cpus",
        default: Described("off a pinned thread's CPU"),
        apply: |c, v| CpuList::parse(v).map(|v| c.thread_cpus = Some(v)),
        help: "The CPUs for the producer's threads, as in `0-3,8`. `sender.cpu` overrides it for the \
               sender. Without it they get the CPUs of the thread that builds the producer, or the \
               process's other CPUs if that thread is pinned to one. Linux only.",
    },
];
