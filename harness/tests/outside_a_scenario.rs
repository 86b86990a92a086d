//! With no checker running, the feature `model` changes no behaviour.

use std::cell::Cell;
use std::panic::catch_unwind;

use latchwork_facade::sync::poison;
use latchwork_facade::thread_local;

/// Uses the locks of one module, and returns all that they show.
macro_rules! transcript {
    ($($module:ident)::+) => {{
        use $($module)::+::{Mutex, RwLock};
        let mut mutex = Mutex::from(1);
        let rwlock = RwLock::from(2);
        let mut shown = vec![format!("{} {}", rwlock.read().unwrap(), rwlock.read().unwrap())];
        let panic_with_both = || {
            let _held = (mutex.lock(), rwlock.write());
            panic!("on purpose");
        };
        assert!(catch_unwind(panic_with_both).is_err());
        shown.push(format!("{mutex:?} {rwlock:?}"));
        shown.push(format!("{:?} {:?} {mutex:?}", mutex.lock(), mutex.try_lock()));
        shown.push(format!("{:?} {rwlock:?}", rwlock.write()));
        shown.push(format!("{:?}", mutex.get_mut()));
        mutex.clear_poison();
        shown.push(format!("{:?} {:?}", mutex.into_inner(), rwlock.into_inner()));
        shown
    }};
}

#[test]
fn the_poisoning_locks_behave_as_stds() {
    assert_eq!(transcript!(poison), transcript!(std::sync));
}

#[test]
fn setting_a_thread_local_skips_its_initialiser() {
    thread_local!(static NUMBER: Cell<u32> = panic!("it has not been set"));
    NUMBER.set(1);
    assert_eq!(NUMBER.get(), 1);
}
