//! What a search may leave unexplored.

/// Something that no checker explores in full. A scenario that meets one fails with the rule
/// `limit-exceeded`, unless it [`accepts`](crate::Scenario::accepts) it as part of its bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Limit {
    /// Under loom, a load could have been stale by more than an atomic's last 7 writes.
    LongHistory,
    /// A loop with a spin hint, a yield or a sleep took the same steps for over 10 turns, and may
    /// have changed data meanwhile: it borrowed a lock's data mutably, or wrote to a cell or the disk.
    /// Or it took a lock exclusively in each turn, and then ended by itself.
    LongLoop,
    /// An actor came to a timed wait at which it had already timed out twice. Or the clock had
    /// leapt twice for a line that then computed a deadline, or measured a time, once more.
    ManyTimeouts,
    /// An object outlived an execution, and the next found it as that one left it.
    LastingState,
    /// An actor read the clock at one line over 64 times, and not in a loop that only waits.
    ManyReadings,
}

impl Limit {
    pub(crate) fn exceeded_at(self, place: &str) -> String {
        let (what, remedy) = match self {
            Self::LongHistory => (
                "a load could be stale by more than the 7 writes that loom keeps",
                "Write that atomic less often",
            ),
            Self::LongLoop => (
                "a loop that may change data goes round more than 10 times alike, and its later \
                 turns are not preempted",
                "Give it fewer turns, or wait on a `Condvar` or an atomic",
            ),
            Self::ManyTimeouts => (
                "a wait could time out a third time while others can run, or a time limit be \
                 exceeded a third time, which is not explored",
                "Retry less often",
            ),
            Self::ManyReadings => (
                "a loop that does more than wait reads the clock over 64 times, and then the clock \
                 leaps to end it",
                "Give it fewer turns",
            ),
            Self::LastingState => (
                "it is as an earlier execution left it",
                "Make it in the scenario. A static starts afresh only in a `Suite`, on Linux, and \
                 if nothing has used it before",
            ),
        };
        format!(
            "{place}: {what}. {remedy}. Or make this part of the scenario's bound, with \
             `.accepts(Limit::{self:?})`"
        )
    }
}

/// What a search left out. Its verdict is then not `exhaustive`, and its bound says why.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Omission {
    /// The later turns of a loop that hides no change. Every search for a wait's end needs this.
    IdleTurns,
    /// As `IdleTurns`, under `dpor`, which states how long it runs such a loop alone.
    IdleTurnsRunAlone,
    /// Under `dpor` with no bound, the executions with several spurious events that are retried.
    SpuriousRetries,
    /// The same for a loop that retries after a spurious failure or wake-up.
    RepeatedChances,
    /// The times that the clock could show besides those that it leaps to.
    OtherTimes,
    /// In a loom test, the spurious events and stale reads that loom never tries.
    BeyondLoom,
    /// In a loom test, the executions in which a yield lets nobody run, or a loop keeps reading a stale value.
    UnfairSchedules,
    /// A loom test has turned exploration off.
    ExplorationOff,
    /// A loom test has run as often, or for as long, as it may.
    OutOfBudget,
    /// A loom test has gone on from its checkpoint file.
    BeforeCheckpoint,
    /// The schedules of a loom test that have more preemptions than its bound.
    MorePreemptions,
    Past(Limit),
}

impl Omission {
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::IdleTurns => "waiting loops cut short",
            Self::IdleTurnsRunAlone => "waiting loops run alone for 1024 turns",
            Self::SpuriousRetries => "1 spurious event in loops that retry",
            Self::RepeatedChances => "1 spurious event at a line",
            Self::OtherTimes => "time passes in leaps, 2 at a line",
            Self::BeyondLoom => "events that loom never tries",
            Self::UnfairSchedules => "a thread that waits lets others run, and sees their writes",
            Self::ExplorationOff => "nothing explored where the test turns that off",
            Self::BeforeCheckpoint => "resumed from the checkpoint file",
            Self::OutOfBudget => "stopped early",
            Self::MorePreemptions => "schedules with more preemptions left out",
            Self::Past(Limit::ManyReadings) => "64 readings of the clock at a line",
            Self::Past(Limit::LongHistory) => "stale by at most 7 writes",
            Self::Past(Limit::LongLoop) => "10 like turns of a loop",
            Self::Past(Limit::ManyTimeouts) => "2 timeouts at a line",
            Self::Past(Limit::LastingState) => "state kept between executions",
        }
    }
}
