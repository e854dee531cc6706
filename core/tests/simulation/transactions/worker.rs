//! The application: it sends from several tasks, and does what each error says.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use kuring_core::accumulator::{Accumulator, Receipt, Transaction};
use kuring_core::base::time::Time;
use kuring_core::types::error::{Error, ErrorKind, Recovery};
use kuring_core::types::offsets::{ConsumerOffset, GroupMetadata};
use kuring_fuzz::rig;

use super::tasks::{Clock, Task, join};
use crate::simulation::context::{Context, ms};
use crate::simulation::draft::Draft;
use crate::simulation::scenario::{Scenario, Weather};

/// Nothing takes this long unless it is stuck.
const FOR_EVER: Duration = ms(600_000);
/// After the storm, old requests that arrive late can still fence a few producers.
const LAST_TRIES_MAX: usize = 8;

pub(super) struct Plan {
    lanes: Vec<Vec<Draft>>,
    sends_offsets: bool,
    ending: Ending,
    /// When it is ended, whatever its tasks are doing. `None` waits for them.
    cut_short_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Commit,
    Abort,
    Drop,
    /// The producer is closed while it is open, with or without a commit under way.
    Close {
        commits: bool,
    },
}

/// What the application was told of a transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Told {
    Committed,
    #[default]
    NotCommitted,
    InDoubt,
}

/// One transaction. Its offsets are for a group of its own.
#[derive(Default)]
pub(super) struct Story {
    pub(super) told: Told,
    pub(super) has_offsets: bool,
    pub(super) may_fail: bool,
    pub(super) errors: Vec<Error>,
}

/// An accepted record. Its index is its id.
pub(super) struct Sent {
    pub(super) story: usize,
    pub(super) draft: Draft,
    pub(super) receipt: Receipt,
}

pub(super) struct Worker<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) clock: Clock,
    pub(super) wants_producer: Cell<bool>,
    pub(super) producer: Cell<Option<Arc<Accumulator>>>,
    pub(super) stories: RefCell<Vec<Story>>,
    pub(super) sent: RefCell<Vec<Sent>>,
    /// For the trace.
    pub(super) notes: RefCell<Vec<String>>,
    random: RefCell<fastrand::Rng>,
}

pub(super) fn draw_plans(scenario: &Scenario, cx: &mut Context) -> Vec<Plan> {
    use Ending::{Abort, Close, Commit, Drop};
    let count = cx.pick(&[3, 8, 20]);
    let mut draw = || {
        let lane_len_max = cx.pick(&[0, 1, 3, scenario.records / count / 2]);
        let mut lane =
            || (0..cx.random.usize(..=lane_len_max)).map(|_| Draft::draw(scenario, cx)).collect();
        let (lanes, close) =
            ((0..scenario.writers).map(|_| lane()).collect(), Close { commits: cx.random.bool() });
        Plan {
            lanes,
            sends_offsets: cx.random.bool(),
            ending: cx.pick(&[Commit, Commit, Commit, Commit, Commit, Abort, Abort, Drop, close]),
            cut_short_after: cx.chance(0.3).then(|| cx.up_to(scenario.latency * 10)),
        }
    };
    (0..count).map(|_| draw()).collect()
}

pub(super) fn group_of(story: usize) -> String {
    format!("group-{story}")
}

impl<'a> Worker<'a> {
    pub(super) fn new(scenario: &'a Scenario, random: fastrand::Rng) -> Self {
        Self {
            scenario,
            clock: Clock::new(),
            wants_producer: Cell::default(),
            producer: Cell::default(),
            stories: RefCell::default(),
            sent: RefCell::default(),
            notes: RefCell::default(),
            random: random.into(),
        }
    }

    /// After the storm, it goes on until one producer has committed `last_commits` times in a row.
    pub(super) async fn work(&self, plans: Vec<Plan>, last_commits: usize) {
        let (pause, mut accumulator) =
            (self.scenario.storm / plans.len() as u32, self.start().await);
        for plan in plans {
            self.transact(&mut accumulator, plan).await;
            self.clock.sleep(self.pick(&[ms(0), pause / 4, pause])).await;
        }
        self.clock.sleep((Time::ZERO + self.scenario.storm).since(self.clock.now())).await;

        let topics = 0..self.scenario.topics.len();
        let (mut tries, mut commits) = (0..LAST_TRIES_MAX, 0);
        loop {
            self.clock.sleep(ms(2100)).await;
            let lanes = vec![topics.clone().map(|topic| Draft::plain(topic, 0, 10)).collect()];
            let plan =
                Plan { lanes, sends_offsets: true, ending: Ending::Commit, cut_short_after: None };
            let told = self.transact(&mut accumulator, plan).await;
            commits = if told == Told::Committed { commits + 1 } else { 0 };
            if commits == last_commits {
                return self.close(&accumulator, FOR_EVER).await;
            }
            assert!(
                commits > 0 || tries.next().is_some(),
                "nothing commits after the cluster has healed"
            );
        }
    }

    /// Runs one transaction, and replaces the producer if that is called for.
    async fn transact(&self, accumulator: &mut Arc<Accumulator>, plan: Plan) -> Told {
        self.stories.borrow_mut().push(Story::default());
        let closes = matches!(plan.ending, Ending::Close { .. });
        if let Ok(transaction) = self.persist("begin", async |by| accumulator.begin(by).await).await
        {
            let mut tasks: Vec<Task<'_>> = Vec::new();
            for (lane, drafts) in plan.lanes.into_iter().enumerate() {
                tasks.push(Box::pin(self.send_all(accumulator, &transaction, lane, drafts)));
            }
            if plan.sends_offsets {
                tasks.push(Box::pin(self.send_offsets(&transaction)));
            }
            let end = self.end(accumulator, &transaction, plan.ending);
            if let Some(delay) = plan.cut_short_after {
                tasks.push(Box::pin(async move {
                    self.clock.sleep(delay).await;
                    end.await;
                }));
                join(tasks).await;
            } else {
                join(tasks).await;
                end.await;
            }
        }
        let is_fatal = |error: &Error| error.recovery() == Some(Recovery::Fatal);
        if closes || self.tell(|story| story.errors.iter().any(is_fatal)) {
            self.close(accumulator, FOR_EVER).await;
            *accumulator = self.start().await;
        }
        self.tell(|story| story.told)
    }

    async fn send_all(
        &self,
        accumulator: &Accumulator,
        transaction: &Transaction,
        lane: usize,
        drafts: Vec<Draft>,
    ) {
        for mut draft in drafts {
            self.clock.sleep(self.pick(&[ms(0), ms(0), ms(1), self.scenario.latency])).await;
            let Ok(pass) = transaction.enter().map_err(|error| self.hear("send", error)) else {
                return;
            };
            let plan = &self.scenario.topics[draft.topic];
            let topic = accumulator.topic(&plan.name).unwrap();
            let is_refusable = plan.batch_len_max.is_some_and(|len| draft.batch_len_bound() > len)
                || (plan.compacted && draft.key.is_none())
                || draft.partition >= Some(plan.partitions);
            self.tell(|story| story.may_fail |= is_refusable);
            // It waits inside the gate, as `send` does, and gives up as a cancelled one does.
            for patience in (0..40).rev() {
                let mut caller =
                    rig::Clock::with_wall_stopped_at(1_700_000_000_000).on_thread(lane);
                caller.now = self.clock.now();
                let id = self.sent.borrow().len();
                match draft.lend(id, |record| topic.append(accumulator, &record, &caller, None)) {
                    Ok(receipt) => {
                        let story = self.stories.borrow().len() - 1;
                        self.sent.borrow_mut().push(Sent { story, draft, receipt });
                        break;
                    }
                    Err(refused) if refused.is_worth_waiting() && patience > 0 => {}
                    Err(refused) => {
                        self.hear("send", pass.refuse(refused.error(&topic)));
                        break;
                    }
                }
                self.clock.sleep(self.scenario.latency).await;
            }
        }
    }

    async fn send_offsets(&self, transaction: &Transaction) {
        self.clock.sleep(self.pick(&[ms(0), self.scenario.latency * 4])).await;
        let group = GroupMetadata::new(group_of(self.stories.borrow().len() - 1));
        let offsets = [ConsumerOffset::new(&self.scenario.topics[0].name, 0, 7)];
        let timeout = self.scenario.config.block_max.max(ms(500));
        match self
            .clock
            .call(timeout, async |by| transaction.send_offsets(&offsets, &group, by).await)
            .await
        {
            Ok(()) => self.tell(|story| story.has_offsets = true),
            Err(error) => self.hear("offsets", error),
        }
    }

    async fn end(&self, accumulator: &Accumulator, transaction: &Transaction, ending: Ending) {
        let commit = async || {
            let result = self.persist("commit", async |by| transaction.commit(by).await).await;
            let told = match &result {
                Ok(()) => Told::Committed,
                Err(error) if error.kind() == ErrorKind::InDoubt => Told::InDoubt,
                Err(error) => {
                    let is_excused = match self.scenario.weather {
                        _ if ending != Ending::Commit || self.tell(|story| story.may_fail) => true,
                        Weather::Calm => false,
                        // By an InitProducerId of its own that arrived late, and took the next
                        // epoch or, after the last, the next id.
                        Weather::Mild => {
                            error.kind() == ErrorKind::Fenced || error.broker_code() == Some(49)
                        }
                        Weather::Harsh => true,
                    };
                    assert!(
                        is_excused,
                        "a commit failed in {:?} weather: {error}",
                        self.scenario.weather
                    );
                    Told::NotCommitted
                }
            };
            self.tell(|story| story.told = told);
            result
        };
        let close = async || {
            self.clock
                .sleep(self.pick(&[ms(0), self.scenario.latency, self.scenario.latency * 4]))
                .await;
            self.close(accumulator, self.pick(&[ms(0), self.scenario.latency, ms(5000)])).await;
        };
        match ending {
            Ending::Commit
                if commit().await.err().and_then(|e| e.recovery()) != Some(Recovery::Abort) => {}
            Ending::Commit | Ending::Abort => {
                let aborted = self.persist("abort", async |by| transaction.abort(by).await).await;
                assert!(
                    aborted.err().is_none_or(|error| error.recovery() == Some(Recovery::Fatal))
                );
            }
            Ending::Drop => {}
            Ending::Close { commits: false } => close().await,
            Ending::Close { commits: true } => {
                join(vec![Box::pin(async { drop(commit().await) }), Box::pin(close())]).await;
            }
        }
    }

    /// Repeats a call for as long as its error says so.
    async fn persist<T>(
        &self,
        name: &str,
        call: impl AsyncFn(Time) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut timeout = self.pick(&[ms(0), self.scenario.latency, ms(200), FOR_EVER]);
        loop {
            let result = self.clock.call(timeout, &call).await;
            let Err(error) = &result else {
                self.notes.borrow_mut().push(format!("{name}: done"));
                return result;
            };
            self.hear(name, error.clone());
            if error.recovery() != Some(Recovery::Retry) {
                return result;
            }
            assert!(timeout < FOR_EVER, "{name} is stuck: {error}");
            timeout = self.pick(&[ms(200), FOR_EVER]);
        }
    }

    async fn start(&self) -> Arc<Accumulator> {
        self.wants_producer.set(true);
        poll_fn(|_| self.producer.take().map_or(Poll::Pending, Poll::Ready)).await
    }

    async fn close(&self, accumulator: &Accumulator, timeout: Duration) {
        self.notes.borrow_mut().push(format!("close for {timeout:?}"));
        self.clock.call(timeout, async |by| accumulator.close(by).await).await;
    }

    fn hear(&self, call: &str, error: Error) {
        let may_have_no_advice =
            error.kind() == ErrorKind::Misuse && matches!(call, "send" | "offsets");
        assert!(error.recovery().is_some() || may_have_no_advice, "{call} gave no advice: {error}");
        self.notes.borrow_mut().push(format!("{call}: {:?} {error:?}", error.recovery()));
        self.tell(|story| story.errors.push(error));
    }

    fn tell<T>(&self, with: impl FnOnce(&mut Story) -> T) -> T {
        with(self.stories.borrow_mut().last_mut().expect("a transaction has begun"))
    }

    fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.random.borrow_mut().usize(..choices.len())]
    }
}
