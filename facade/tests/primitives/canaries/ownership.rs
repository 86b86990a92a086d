//! Canaries for `Arc` and `Weak`: which operations on the counts order memory.

use latchwork_facade::sync::Ordering::{Acquire, Release};
use latchwork_facade::sync::{Arc, AtomicBool, Weak};
use latchwork_facade::{mark, seeded_bug, thread};

use super::Mistake::Breaks;
use super::{Data, beside, relaxed_if};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[Breaks("sync/count-trusted", "data-race")];
    canaries.add("sync/arc-drop", last_owner, &[], mistakes);
    let mistakes = &[Breaks("sync/unwrap-then-drop", "assertion")];
    canaries.add("sync/arc-into-inner", into_inner, &[], mistakes);
    let mistakes = &[Breaks("sync/count-then-upgrade", "assertion")];
    canaries.add("sync/weak-upgrade", upgrade, &["upgraded", "gone"], mistakes);
    canaries.add("sync/arc-get-mut", get_mut, &["alone", "shared"], &[]);
    let mistakes = &[Breaks("sync/weak-count-trusted", "data-race")];
    canaries.add("sync/weak-drop-get-mut", get_mut_after_weak, &["alone"], mistakes);
    let mistakes = &[Breaks("sync/weak-drop-trusted", "data-race")];
    canaries.add("sync/weak-drop-last-owner", last_owner_after_weak, &[], mistakes);
    canaries.add("sync/weak-cyclic", cyclic, &["upgraded", "too early"], &[]);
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

/// A successful `get_mut` is ordered after the drop of each `Weak`. Reading the count is not.
fn get_mut_after_weak() {
    let data = &Data::default();
    let mut own = Arc::new(());
    let weak = Arc::downgrade(&own);
    beside(
        move || (data.set(1), drop(weak)),
        || {
            let is_alone = match seeded_bug!("sync/weak-count-trusted") {
                true => Arc::weak_count(&own) == 0,
                false => Arc::get_mut(&mut own).is_some(),
            };
            if is_alone {
                assert_eq!(data.get(), 1);
                mark!("alone");
            }
        },
    );
}

/// Dropping a `Weak` orders nothing before the value's destructor.
fn last_owner_after_weak() {
    struct Reader<'a>(&'a Data, &'a AtomicBool);

    impl Drop for Reader<'_> {
        fn drop(&mut self) {
            assert!(!self.1.load(Acquire) || self.0.get() == 1);
        }
    }

    let data = &Data::default();
    let is_written = &AtomicBool::new(false);
    let order = relaxed_if(seeded_bug!("sync/weak-drop-trusted"), Release);
    let own = Arc::new(Reader(data, is_written));
    let weak = Arc::downgrade(&own);
    beside(move || (data.set(1), drop(weak), is_written.store(true, order)), move || drop(own));
}

/// An upgrade is ordered after all of `new_cyclic`, even if its `Weak` was handed out earlier.
fn cyclic() {
    let mut reader = None;
    let own = Arc::new_cyclic(|weak: &Weak<Data>| {
        let weak = weak.clone();
        reader = Some(thread::spawn(move || weak.upgrade().map(|data| data.get())));
        let data = Data::default();
        data.set(1);
        data
    });
    let Some(seen) = reader.unwrap().join().unwrap() else { return mark!("too early") };
    assert_eq!(seen, own.get());
    mark!("upgraded");
}
