//! The rules for which CPUs each thread of the library gets. This file makes no system call.
//!
//! No thread is pinned unless a setting asks, because a library that chose a CPU would put every
//! process on the same one. A thread that has only one CPU counts as *pinned*, and ours keep off that
//! CPU as long as another is left to them.

use super::affinity::Cpus;

/// What one producer's settings ask for, and where it was built.
#[derive(Debug, Default)]
pub(super) struct Placement {
    /// The CPUs of the thread that built it.
    pub(super) builder: Cpus,
    /// `threads.cpus`.
    pub(super) given: Option<Cpus>,
    /// `sender.cpu`.
    pub(super) sender: Option<Cpus>,
    pub(super) spins: bool,
}

/// The process at the moment that a thread is started.
#[derive(Debug, Default)]
pub(super) struct Surroundings {
    pub(super) process: Cpus,
    /// The CPUs of the thread that starts it.
    pub(super) starter: Cpus,
    /// The CPUs on which any producer's sender is pinned and spins.
    pub(super) spinning: Cpus,
}

impl Placement {
    /// The CPUs that its sender never gives up.
    pub(super) fn spinning(&self) -> Option<&Cpus> {
        self.sender.as_ref().filter(|_| self.spins)
    }

    /// The CPUs of any of its threads but a sender that `sender.cpu` places.
    pub(super) fn cpus(&self, around: &Surroundings) -> Cpus {
        let Surroundings { process, starter, spinning } = around;
        if let Some(given) = &self.given {
            return keep_off(given, [spinning]);
        }
        let all = if is_pin(&self.builder) { process } else { &self.builder };
        let pins = [&self.builder, starter].into_iter().filter(|cpus| is_pin(cpus));
        keep_off(all, [spinning].into_iter().chain(pins))
    }

    /// Whether the sender may keep a real-time policy that it inherits. One that spins under such a
    /// policy starves whatever has no other CPU. `around` does not count this sender yet.
    pub(super) fn allows_real_time_sender(&self, around: &Surroundings) -> bool {
        let is_its_own = |cpus: &Cpus| {
            cpus.is_disjoint(&around.spinning)
                && !self.builder.is_subset(cpus)
                && !self.given.as_ref().unwrap_or(&around.process).is_subset(cpus)
        };
        !self.spins || self.sender.as_ref().is_some_and(is_its_own)
    }
}

/// The CPUs of a thread that serves all of `producers`, which are oldest first.
pub(super) fn shared_cpus(producers: &[&Placement], around: &Surroundings) -> Cpus {
    if let Some(producer) = producers.iter().find(|producer| producer.given.is_some()) {
        return producer.cpus(around);
    }
    let builders = producers.iter().map(|producer| &producer.builder);
    let pins: Cpus = builders.filter(|cpus| is_pin(cpus)).flatten().copied().collect();
    let as_if_built_here = Placement { builder: around.starter.clone(), ..Placement::default() };
    keep_off(&as_if_built_here.cpus(around), [&pins])
}

fn is_pin(cpus: &Cpus) -> bool {
    cpus.len() == 1
}

/// Takes each of `busy` away in turn, unless that would leave nothing.
fn keep_off<'a>(all: &Cpus, busy: impl IntoIterator<Item = &'a Cpus>) -> Cpus {
    let without = |left: Cpus, busy: &Cpus| if left.is_subset(busy) { left } else { &left - busy };
    busy.into_iter().fold(all.clone(), without)
}

/// These cover the machines with more CPUs than a test can count on.
#[cfg(test)]
mod tests {
    use super::*;

    fn built_on(builder: impl Into<Cpus>) -> Placement {
        Placement { builder: builder.into(), ..Placement::default() }
    }

    fn on_eight(starter: impl Into<Cpus>, spinning: impl Into<Cpus>) -> Surroundings {
        let (starter, spinning) = (starter.into(), spinning.into());
        Surroundings { process: (0..8).collect(), starter, spinning }
    }

    #[test]
    fn threads_keep_off_pins_and_spinning_senders_while_a_cpu_is_left() {
        assert_eq!(built_on([0]).cpus(&on_eight([1], [6, 7])), [2, 3, 4, 5].into());
        assert_eq!(built_on([4, 5, 6]).cpus(&on_eight([1], [6])), [4, 5].into());
        assert_eq!(built_on([0]).cpus(&on_eight([0], [1, 2, 3, 4, 5, 6, 7])), [0].into());
        let given = Placement { given: Some([0, 6, 9].into()), ..built_on([0]) };
        assert_eq!(given.cpus(&on_eight([0], [6])), [0, 9].into());
    }

    #[test]
    fn a_shared_thread_keeps_off_every_builder_or_follows_the_oldest_setting() {
        let (first, second, around) = (built_on([0]), built_on([1]), on_eight([2], [7]));
        assert_eq!(shared_cpus(&[&first, &second], &around), [3, 4, 5, 6].into());
        let given = |cpu| Placement { given: Some([cpu].into()), ..built_on([1]) };
        assert_eq!(shared_cpus(&[&first, &given(5), &given(6)], &around), [5].into());
    }

    #[test]
    fn a_spinning_sender_is_real_time_only_on_a_cpu_of_its_own() {
        let spinning_on = |sender| Placement { sender, spins: true, ..built_on([0]) };
        let around = on_eight([0], [7]);
        assert!(built_on([0]).allows_real_time_sender(&around));
        assert!(spinning_on(Some([1].into())).allows_real_time_sender(&around));
        for shared in [None, Some([0].into()), Some([7].into())] {
            assert!(!spinning_on(shared).allows_real_time_sender(&around));
        }
        let with_helpers = Placement { given: Some([1].into()), ..spinning_on(Some([1].into())) };
        assert!(!with_helpers.allows_real_time_sender(&around));
    }
}
