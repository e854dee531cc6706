//! Running a test over both drivers, also on a machine that refuses io_uring.
//!
//! There, as in most containers, each `io_uring` test runs with `io.backend=auto` and demands the
//! fallback to poll, and a notice says so. Set `KURING_REQUIRE_IO_URING=1` to make them fail
//! instead. The kernel is asked directly, so a broken driver cannot pass as a refusal.

use std::io::{self, Write};
use std::sync::LazyLock;

use kuring::{Backend, Builder, OutcomeQueue, Producer};

const REQUIRE: &str = "KURING_REQUIRE_IO_URING";

/// Turns `fn name(driver: Driver)` into the tests `name::io_uring` and `name::poll`.
macro_rules! over_both_drivers {
    ($(#[$attribute:meta])* fn $name:ident $parameters:tt $body:block) => {
        $(#[$attribute])*
        fn $name $parameters $body

        mod $name {
            #[test]
            fn io_uring() {
                super::$name($crate::support::Driver::io_uring());
            }

            #[test]
            fn poll() {
                super::$name($crate::support::Driver::POLL);
            }
        }
    };
}
pub(crate) use over_both_drivers;

/// A value of `io.backend`, and the backend that it must give.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Driver {
    setting: &'static str,
    pub(crate) backend: Backend,
}

impl Driver {
    pub(crate) const POLL: Self = Self { setting: "poll", backend: Backend::Poll };

    pub(crate) fn io_uring() -> Self {
        static REFUSAL: LazyLock<Option<io::Error>> = LazyLock::new(|| {
            let refusal = probe().err()?;
            // Unlike `eprintln!`, this is not captured by the test harness.
            let _ = writeln!(
                io::stderr(),
                "\nNOTE: io_uring is refused here ({refusal}), so the io_uring tests check the \
                 fallback to poll instead. {REQUIRE}=1 makes this a failure."
            );
            Some(refusal)
        });
        let Some(refusal) = &*REFUSAL else {
            return Self { setting: "io_uring", backend: Backend::IoUring };
        };
        let is_required = std::env::var_os(REQUIRE).is_some();
        assert!(!is_required, "{REQUIRE} is set, and io_uring is refused: {refusal}");
        Self { setting: "auto", backend: Backend::Poll }
    }

    pub(crate) fn builder(self, bootstrap: &str, settings: &[(&str, &str)]) -> Builder {
        let builder = Producer::builder(bootstrap).set("io.backend", self.setting);
        settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value))
    }

    pub(crate) fn producer(self, bootstrap: &str, settings: &[(&str, &str)]) -> Producer {
        self.build(self.builder(bootstrap, settings))
    }

    pub(crate) fn build(self, builder: Builder) -> Producer {
        self.checked(builder.build().unwrap())
    }

    pub(crate) fn build_polled(self, builder: Builder) -> (Producer, OutcomeQueue) {
        let (producer, outcomes) = builder.build_polled().unwrap();
        (self.checked(producer), outcomes)
    }

    fn checked(self, producer: Producer) -> Producer {
        assert_eq!(producer.backend(), self.backend);
        assert_eq!(producer.io_uring_refusal().is_some(), self.setting == "auto");
        producer
    }
}

#[cfg(target_os = "linux")]
fn probe() -> io::Result<()> {
    let ring = io_uring::IoUring::new(2)?;
    ring.submitter().register_probe(&mut io_uring::Probe::new())?;
    ring.submit()?;
    let is_recent = ring.params().is_feature_ext_arg();
    is_recent.then_some(()).ok_or_else(|| io::Error::other("the kernel is older than 5.11"))
}

#[cfg(not(target_os = "linux"))]
fn probe() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
