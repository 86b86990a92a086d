//! Canaries for `Barrier`: what a round orders, and who leads it.

use latchwork_facade::sync::Barrier;
use latchwork_facade::{mark, seeded_bug};

use super::Mistake::Breaks;
use super::{Data, beside};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[
        Breaks("sync/barrier-too-large", "deadlock"),
        Breaks("sync/read-a-round-early", "data-race"),
    ];
    canaries.add("sync/barrier", two_rounds, &["writer leads", "reader leads"], mistakes);
}

fn two_rounds() {
    let barrier = Barrier::new(if seeded_bug!("sync/barrier-too-large") { 3 } else { 2 });
    let data = [Data::default(), Data::default()];
    let write = || data.each_ref().map(|data| (data.set(1), barrier.wait().is_leader()).1);
    let read = || {
        data.each_ref().map(|own| {
            let is_leader = barrier.wait().is_leader();
            assert_eq!(own.get(), 1);
            if seeded_bug!("sync/read-a-round-early") {
                data[1].get();
            }
            is_leader
        })
    };
    let (writer_leads, reader_leads) = beside(write, read);
    assert_eq!(writer_leads, reader_leads.map(|leads| !leads));
    if writer_leads[0] {
        return mark!("writer leads");
    }
    mark!("reader leads");
}
