//! A design of the hash index that is put together at run time, from independent parts.
//!
//! - *Counting* decides when a connection adds its inserts and deletes to the entry count in the
//!   metapage. Until it does, they are *pending*.
//! - *Claiming* is the allocation of overflow pages.
//! - A *trigger*, if there is one, decides when to split in place of the count in the metapage.

use std::cell::Cell;

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::error::Result;
use latchwork_storage::index::hash::{
    AdaptiveCounting, CountAction, CountPolicy, CountTuning, HashCode, HashDesign, HashEvent,
    HashHandle, HashMeta, HashOperation, WritableChainPage,
};

/// A counting policy that also states a bound on its pending count, which the scenarios check.
pub trait Counting: CountPolicy {
    /// Returns the most changes that the connection may have pending at this moment.
    fn lag_bound(&self) -> u32;
}

impl Counting for AdaptiveCounting {
    fn lag_bound(&self) -> u32 {
        self.cap() - 1
    }
}

pub type Operation<'a> = HashOperation<'a, ChosenDesign>;
pub type Handle = HashHandle<ChosenDesign>;

/// What a connection has just done.
#[derive(Clone, Copy, Debug)]
pub enum Activity {
    Insert {
        code: HashCode,
        added_page: bool,
    },
    Delete(HashCode),
    Vacuum,
    /// It has written to the index, and is closing.
    Close,
}

/// Decides when an index splits, in place of the logged count. All its connections share one.
///
/// With a trigger, the index leaves every change pending until the handle settles, and never splits
/// of its own accord. The counting policy is then the trigger's to consult.
pub trait SplitTrigger: Send + Sync {
    /// Makes the splits that are due after `activity`. No latch is held.
    fn after(&self, handle: &mut Handle, activity: Activity) -> Result<()>;

    /// Returns the change to the entry count that the trigger holds, and that is neither logged nor
    /// pending in a connection.
    fn unlogged_count(&self) -> i64 {
        0
    }
}

pub type SplitTriggerFactory = fn() -> Arc<dyn SplitTrigger>;

/// A way of allocating and freeing overflow pages. See [`HashDesign`] for the two functions.
#[derive(Clone, Copy, Debug)]
pub struct Claiming {
    pub add_page: for<'a> fn(&mut Operation<'a>, &mut WritableChainPage<'a>) -> Result<()>,
    pub after_free: fn(&mut Operation<'_>, u32) -> Result<()>,
}

/// The parts of a design. The default is the one that ships.
#[derive(Clone, Copy, Debug)]
pub struct HashChoice {
    pub counting: fn(CountTuning) -> Box<dyn Counting>,
    pub claiming: Claiming,
    pub trigger: Option<SplitTriggerFactory>,
}

impl Default for HashChoice {
    fn default() -> Self {
        Self {
            counting: |tuning| Box::new(AdaptiveCounting::new(tuning)),
            claiming: Claiming {
                add_page: |operation, primary| operation.add_page(primary),
                after_free: |_, _| Ok(()),
            },
            trigger: None,
        }
    }
}

/// How often one handle has seen each [`HashEvent`].
#[derive(Clone, Copy, Debug, Default)]
pub struct EventCounts {
    pub metapage_for_count: u64,
    pub metapage_for_split: u64,
    pub metapage_exclusive: u64,
    pub metapage_shared: u64,
    pub bitmap_exclusive: u64,
    pub claims: u64,
    pub extensions: u64,
}

/// One handle's instance of a [`HashChoice`], with the counts of its events.
pub struct ChosenDesign {
    pub counting: Box<dyn Counting>,
    claiming: Claiming,
    has_trigger: bool,
    pub events: Cell<EventCounts>,
}

impl ChosenDesign {
    pub fn new(choice: HashChoice, counting: Box<dyn Counting>) -> Self {
        Self {
            counting,
            claiming: choice.claiming,
            has_trigger: choice.trigger.is_some(),
            events: Cell::default(),
        }
    }
}

impl CountPolicy for ChosenDesign {
    fn plan(&mut self, lag: u32, added_page: bool) -> CountAction {
        if self.has_trigger { CountAction::Defer } else { self.counting.plan(lag, added_page) }
    }

    fn found_latch_taken(&mut self) {
        self.counting.found_latch_taken();
    }

    fn found_count_changed(&mut self) {
        self.counting.found_count_changed();
    }

    fn is_avoiding_contention(&self) -> bool {
        self.counting.is_avoiding_contention()
    }

    fn found_itself_alone(&mut self) {
        self.counting.found_itself_alone();
    }
}

impl HashDesign for ChosenDesign {
    fn is_overfull(&self, meta: &HashMeta) -> bool {
        !self.has_trigger && meta.is_overfull()
    }

    fn add_page<'a>(
        operation: &mut Operation<'a>,
        primary: &mut WritableChainPage<'a>,
    ) -> Result<()> {
        (operation.state.counter.policy.claiming.add_page)(operation, primary)
    }

    fn after_free(operation: &mut Operation<'_>, bitmap: u32) -> Result<()> {
        (operation.state.counter.policy.claiming.after_free)(operation, bitmap)
    }

    fn observe(&self, event: HashEvent) {
        let mut counts = self.events.get();
        *match event {
            HashEvent::MetapageForCount => &mut counts.metapage_for_count,
            HashEvent::MetapageForSplit => &mut counts.metapage_for_split,
            HashEvent::MetapageExclusive => &mut counts.metapage_exclusive,
            HashEvent::MetapageShared => &mut counts.metapage_shared,
            HashEvent::BitmapExclusive => &mut counts.bitmap_exclusive,
            HashEvent::Claim => &mut counts.claims,
            HashEvent::Extension => &mut counts.extensions,
        } += 1;
        self.events.set(counts);
    }
}
