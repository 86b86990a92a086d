//! Notices that a schedule has reached a state which an earlier one has explored.
//!
//! Many schedules lead to one execution graph, and a program's state depends on that graph alone. So a
//! state is known by a hash of the graph so far, as in CHESS (Musuvathi and Qadeer, PLDI 2007). Each
//! actor has a hash of its own history, which takes in the hash of whatever each of its operations
//! depends on. The sum over the actors is the same in whichever order independent operations ran.

use crate::explore::execution::{ObjectId, Resource, Use};
use crate::explore::grown_to;

/// The table starts with the first number of entries, and doubles up to the second. At 9 bytes each, that
/// is 36 MiB. When it is full it forgets states, which are then explored again.
const CAPACITY: [usize; 2] = [1 << 10, 1 << 22];

#[inline]
fn mix(hash: u64, more: u64) -> u64 {
    let product =
        u128::from(hash ^ 0x2d35_8dcc_aa6c_78a5) * u128::from(more ^ 0x8bb8_4b93_962e_acc9);
    (product >> 64) as u64 ^ product as u64
}

/// The uses of one resource: the hash after its last write, and the sum of those after each read since.
#[derive(Clone, Copy, Default)]
struct Chain {
    write: u64,
    reads: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AccessKind {
    /// It reads, and does not write.
    Load,
    Store,
    Update,
}

/// The hash of one execution so far.
#[derive(Default)]
pub(crate) struct StateHash {
    actors: Vec<u64>,
    /// By object, for [`Resource::Object`] and [`Resource::Held`].
    objects: Vec<[Chain; 2]>,
    others: Vec<(Resource, Chain)>,
    /// By object, the hash after each write of an atomic, in modification order.
    writes: Vec<Vec<u64>>,
    /// The sum of a hash for each two writes that are next to each other there.
    order: u64,
}

impl StateHash {
    pub(super) fn clear(&mut self) {
        self.actors.clear();
        self.objects.clear();
        self.others.clear();
        self.order = 0;
        self.writes.iter_mut().for_each(Vec::clear);
    }

    fn whole(&self) -> u64 {
        self.actors.iter().fold(self.order, |sum, &hash| sum.wrapping_add(hash))
    }

    /// Adds something that the actor does or learns, and returns its new hash.
    #[inline]
    pub(crate) fn note(&mut self, actor: usize, what: u64) -> u64 {
        let own = grown_to(&mut self.actors, actor);
        *own = mix(*own, what);
        *own
    }

    pub(super) fn note_spawn(&mut self, parent: usize, child: usize) {
        *grown_to(&mut self.actors, child) = mix(self.note(parent, 1), 2);
    }

    pub(super) fn note_use(&mut self, actor: usize, used: Use) {
        let chain = match used.resource {
            Resource::Everything => {
                self.note(actor, self.whole());
                return;
            }
            Resource::Object(object) => &mut grown_to(&mut self.objects, object)[0],
            Resource::Held(object) => &mut grown_to(&mut self.objects, object)[1],
            other => {
                let index = self.others.iter().position(|it| it.0 == other).unwrap_or_else(|| {
                    self.others.push((other, Chain::default()));
                    self.others.len() - 1
                });
                &mut self.others[index].1
            }
        };
        let own = grown_to(&mut self.actors, actor);
        if used.writes {
            *own = mix(*own, mix(chain.write, chain.reads));
            *chain = Chain { write: *own, reads: 0 };
        } else {
            *own = mix(*own, chain.write);
            chain.reads = chain.reads.wrapping_add(*own);
        }
    }

    /// For an access that reads or follows the write of this rank, where zero is the first value.
    pub(super) fn note_access(
        &mut self,
        actor: usize,
        object: ObjectId,
        rank: usize,
        kind: AccessKind,
    ) {
        let source = rank.checked_sub(1).map_or(0, |at| self.writes[object][at]);
        let hash =
            self.note(actor, if kind == AccessKind::Store { 0 } else { mix(source, kind as u64) });
        if kind != AccessKind::Load {
            let writes = grown_to(&mut self.writes, object);
            self.order = self.order.wrapping_add(mix(source, hash));
            if let Some(&next) = writes.get(rank) {
                self.order =
                    self.order.wrapping_sub(mix(source, next)).wrapping_add(mix(hash, next));
            }
            writes.insert(rank, hash);
        }
    }
}

/// The states that have been explored, each with the actor that ran next.
pub(super) struct Visited {
    keys: Vec<u64>,
    /// The fewest preemptions with which each was reached.
    costs: Vec<u8>,
    insertions: usize,
    /// The state that was last asked about in this execution.
    last: Option<u64>,
}

impl Visited {
    pub(super) fn new() -> Self {
        Self::with_capacity(CAPACITY[0])
    }

    fn with_capacity(capacity: usize) -> Self {
        Self { keys: vec![0; capacity], costs: vec![u8::MAX; capacity], insertions: 0, last: None }
    }

    /// Whether nothing has happened since the last call. Such a state is still being explored.
    pub(super) fn is_unchanged(&mut self, state: &StateHash) -> bool {
        self.last.replace(state.whole()) == self.last
    }

    /// Whether `next` has run from this state before, with no fewer preemptions left. If not, it will have.
    pub(super) fn check_in(&mut self, state: &StateHash, next: usize, cost: u8) -> bool {
        let key = mix(state.whole(), state.actors.get(next).copied().unwrap_or(0));
        let slot = key as usize & (self.keys.len() - 1);
        let is_known = self.keys[slot] == key && self.costs[slot] <= cost;
        if !is_known {
            self.insert(key, cost);
        }
        is_known
    }

    fn insert(&mut self, key: u64, cost: u8) {
        if 4 * self.insertions > self.keys.len() && self.keys.len() < CAPACITY[1] {
            let larger = Self { last: self.last, ..Self::with_capacity(2 * self.keys.len()) };
            let old = std::mem::replace(self, larger);
            old.keys
                .into_iter()
                .zip(old.costs)
                .filter(|it| it.0 != 0)
                .for_each(|it| self.insert(it.0, it.1));
        }
        let slot = key as usize & (self.keys.len() - 1);
        (self.keys[slot], self.costs[slot]) = (key, cost);
        self.insertions += 1;
    }
}
