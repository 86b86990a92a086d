//! RC11's relations and axioms, under the names that section 3 of the paper gives them.
//!
//! | Name | Relates |
//! |---|---|
//! | `sb` | An event to the later ones of its thread, and the initial writes to all others |
//! | `rf` | A write to the reads that see it |
//! | `rmw` | The read of a read-modify-write to its write |
//! | `mo` | A write to the later ones in its location's modification order |
//! | `rb` | A read to the writes that follow the one that it sees |
//! | `rs`, `sw`, `hb` | Release sequence, synchronises with, happens before |
//! | `eco`, `scb`, `psc` | Extended coherence order, SC-before, partial SC order |
//!
//! There is one departure. The paper's release sequence may continue with a later store of the
//! same thread. C++20 removed that, and Rust follows C++20.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};

use super::candidates::{Event, Kind, LOCATIONS};
use super::relation::{Relation, members};

/// A candidate's events, and the relations that do not depend on the modification order.
pub(super) struct Graph<'a> {
    events: &'a [Event],
    sb: Relation,
    rf: Relation,
    rf_inverse: Relation,
    rmw: Relation,
    hb: Relation,
    same_location: Relation,
    sc_events: Relation,
    sc_fences: Relation,
}

impl<'a> Graph<'a> {
    pub(super) fn new(events: &'a [Event]) -> Self {
        let pairs = |holds: fn(&Event, &Event) -> bool| {
            Relation::of(events.len(), |a, b| holds(&events[a], &events[b]))
        };
        let set =
            |holds: fn(&Event) -> bool| Relation::identity(events.len(), |a| holds(&events[a]));

        let sb = pairs(|a, b| match (a.id.thread, b.id.thread) {
            (_, None) => false,
            (None, Some(_)) => true,
            (Some(first), Some(second)) => first == second && a.id.index < b.id.index,
        });
        let rf = pairs(|a, b| matches!(b.kind, Kind::Read { from, .. } if from == a.id));
        let rmw = pairs(|a, b| {
            let is_next = a.id.thread == b.id.thread && a.id.index + 1 == b.id.index;
            is_next && matches!(a.kind, Kind::Read { is_exclusive: true, .. })
        });
        let writes = set(|event| matches!(event.kind, Kind::Write(_)));
        let fences = set(|event| event.kind == Kind::Fence);
        let releases = set(|event| matches!(event.order, Release | AcqRel | SeqCst));
        let acquires = set(|event| matches!(event.order, Acquire | AcqRel | SeqCst));
        let sc_events = set(|event| event.order == SeqCst);

        let rs = writes.then(rf.then(rmw).transitive().optional());
        let sw = releases
            .then(fences.then(sb).optional())
            .then(rs)
            .then(rf)
            .then(sb.then(fences).optional())
            .then(acquires);
        Self {
            events,
            sb,
            rf,
            rf_inverse: rf.inverse(),
            rmw,
            hb: (sb | sw).transitive(),
            same_location: pairs(|a, b| a.location.is_some() && a.location == b.location),
            sc_events,
            sc_fences: sc_events & fences,
        }
    }

    /// Definition 1 of the paper.
    pub(super) fn is_consistent(&self, mo: Relation) -> bool {
        let Self { sb, rf, rmw, hb, .. } = *self;
        let rb = self.rf_inverse.then(mo);
        let eco = (rf | mo | rb).transitive();

        let is_coherent = hb.then(eco.optional()).is_irreflexive();
        let is_atomic = (rmw & rb.then(mo)).is_empty();
        is_coherent && is_atomic && self.psc(mo, rb, eco).is_acyclic() && (sb | rf).is_acyclic()
    }

    fn psc(&self, mo: Relation, rb: Relation, eco: Relation) -> Relation {
        let Self { sb, hb, same_location, sc_events, sc_fences, .. } = *self;
        let sb_elsewhere = sb.without(same_location);
        let scb = sb | sb_elsewhere.then(hb).then(sb_elsewhere) | (hb & same_location) | mo | rb;
        let psc_base = (sc_events | sc_fences.then(hb.optional()))
            .then(scb)
            .then(sc_events | hb.optional().then(sc_fences));
        let psc_f = sc_fences.then(hb | hb.then(eco).then(hb)).then(sc_fences);
        psc_base | psc_f
    }

    /// Visits each way to put every location's writes in a total order. To save time, it skips
    /// those that contradict `hb` or `rf ; rmw`, which coherence would reject.
    pub(super) fn for_each_modification_order(&self, visit: &mut dyn FnMut(Relation)) {
        let required = self.hb | self.rf.then(self.rmw);
        let mut mo = Relation::empty(self.events.len());
        self.order_writes(0, self.writes_to(0), &required, &mut mo, visit);
    }

    /// Tries each of the `unplaced` writes as the last of them, then orders the rest, and then the
    /// writes of the later locations.
    fn order_writes(
        &self,
        location: usize,
        unplaced: u64,
        required: &Relation,
        mo: &mut Relation,
        visit: &mut dyn FnMut(Relation),
    ) {
        if unplaced == 0 {
            return match location + 1 {
                LOCATIONS => visit(*mo),
                next => self.order_writes(next, self.writes_to(next), required, mo, visit),
            };
        }
        let placed = self.writes_to(location) & !unplaced;
        for last in members(unplaced).filter(|&write| required.row(write) & unplaced == 0) {
            mo.set_row(last, placed);
            self.order_writes(location, unplaced & !(1 << last), required, mo, visit);
        }
    }

    fn writes_to(&self, location: usize) -> u64 {
        self.events.iter().enumerate().fold(0, |set, (index, event)| {
            let is_write = matches!(event.kind, Kind::Write(_));
            set | u64::from(is_write && event.location == Some(location)) << index
        })
    }

    /// The value of the location's last write in `mo`.
    pub(super) fn final_value(&self, location: usize, mo: Relation) -> u32 {
        let last = members(self.writes_to(location)).find(|&write| mo.row(write) == 0);
        match last.map(|write| self.events[write].kind) {
            Some(Kind::Write(value)) => value,
            _ => unreachable!("every location has an initial write"),
        }
    }
}
