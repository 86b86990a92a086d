//! Canaries for `Arc` and `Weak`: which operations on the counts order memory.

use latchwork_facade::sync::{Arc, Weak};
use latchwork_facade::{mark, seeded_bug};

use super::Mistake::Breaks;
use super::{Data, beside};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[Breaks("sync/count-trusted", "data-race")];
    canaries.add("sync/arc-drop", last_owner, &[], mistakes);
    let mistakes = &[Breaks("sync/unwrap-then-drop", "assertion")];
    canaries.add("sync/arc-into-inner", into_inner, &[], mistakes);
    let mistakes = &[Breaks("sync/count-then-upgrade", "assertion")];
    canaries.add("sync/weak-upgrade", upgrade, &["upgraded", "gone"], mistakes);
    canaries.add("sync/arc-get-mut", get_mut, &["alone", "shared"], &[]);
}

/// The thread that drops the last reference is ordered after the other's write. Merely reading the
/// count orders nothing.
fn last_owner() {
    struct Checked(Data);

    impl Drop for Checked {
        fn drop(&mut self) {
            assert_eq!(self.0.get(), 1);
        }
    }

    let own = Arc::new(Checked(Data::default()));
    let other = Arc::clone(&own);
    let write = move || other.0.set(1);
    beside(write, move || {
        if seeded_bug!("sync/count-trusted") && Arc::strong_count(&own) == 1 {
            own.0.get();
        }
        drop(own);
    });
}

fn into_inner() {
    let take = |owner| match seeded_bug!("sync/unwrap-then-drop") {
        true => Arc::try_unwrap(owner).ok(),
        false => Arc::into_inner(owner),
    };
    let own = Arc::new(1);
    let other = Arc::clone(&own);
    let (left, right) = beside(|| take(other), || take(own));
    assert_eq!(left.xor(right), Some(1));
}

fn upgrade() {
    type Job = dyn Fn() -> u8 + Send + Sync;
    let strong: Arc<Job> = Arc::from(Box::new(|| 1_u8) as Box<Job>);
    let weak: Weak<_> = Arc::downgrade(&strong);
    beside(
        move || drop(strong),
        || {
            let seemed_alive = seeded_bug!("sync/count-then-upgrade") && weak.strong_count() > 0;
            let Some(strong) = weak.upgrade() else {
                assert!(!seemed_alive);
                return mark!("gone");
            };
            assert_eq!(strong(), 1);
            mark!("upgraded");
        },
    );
}

fn get_mut() {
    let mut own = Arc::new(Data::default());
    let other = Arc::clone(&own);
    let write = move || other.set(1);
    beside(write, || {
        let Some(data) = Arc::get_mut(&mut own) else { return mark!("shared") };
        assert_eq!(data.get(), 1);
        mark!("alone");
    });
}
