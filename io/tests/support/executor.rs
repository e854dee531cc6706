//! Running futures: to their end on each kind of executor, or one poll at a time.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime::Builder;

use super::wait_until;

/// Turns `async fn name(driver: Driver)` into a test for each executor. The future must be `Send`.
macro_rules! on_each_executor {
    ($(#[$attribute:meta])* async fn $name:ident $parameters:tt $body:block) => {
        $(#[$attribute])*
        async fn $name $parameters $body

        mod $name {
            use $crate::support::{Driver, on_one_thread, on_two_threads};

            #[test]
            fn tokio_current_thread() {
                on_one_thread(super::$name(Driver::io_uring()));
            }

            #[test]
            fn tokio_multi_thread() {
                on_two_threads(super::$name(Driver::io_uring()));
            }

            #[test]
            fn pollster() {
                ::pollster::block_on(super::$name(Driver::POLL));
            }
        }
    };
}
pub(crate) use on_each_executor;

pub(crate) fn on_one_thread(test: impl Future<Output = ()>) {
    Builder::new_current_thread().enable_time().build().unwrap().block_on(test);
}

/// This runtime has no timer, and may move the test between its threads.
pub(crate) fn on_two_threads(test: impl Future<Output = ()> + Send + 'static) {
    let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
    runtime.block_on(runtime.spawn(test)).unwrap();
}

/// A task that the test polls by hand.
#[derive(Default)]
pub(crate) struct ManualTask(Arc<Woken>);

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

impl ManualTask {
    pub(crate) fn poll<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        self.0.0.store(false, SeqCst);
        Pin::new(future).poll(&mut Context::from_waker(&Waker::from(self.0.clone())))
    }

    pub(crate) fn is_woken(&self) -> bool {
        self.0.0.load(SeqCst)
    }

    /// Finishes a future that this task has polled, and polls it again only when woken.
    #[track_caller]
    pub(crate) fn finish<F: Future + Unpin>(&self, mut future: F) -> F::Output {
        loop {
            wait_until("the task is woken", || self.is_woken());
            if let Poll::Ready(output) = self.poll(&mut future) {
                return output;
            }
        }
    }
}

/// Polls `future` once, as a task of its own, and demands that it wait.
#[track_caller]
pub(crate) fn start_waiting<F: Future>(future: F) -> (ManualTask, Pin<Box<F>>) {
    let (task, mut future) = (ManualTask::default(), Box::pin(future));
    assert!(task.poll(&mut future).is_pending(), "the future did not wait");
    (task, future)
}
