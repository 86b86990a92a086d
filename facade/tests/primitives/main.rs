//! Runs each canary on real threads, with no checker and no mistake armed. The harness's tests run
//! the same canaries under the checkers, with and without their mistakes.

mod canaries;

use canaries::Mistake;

#[derive(Default)]
struct Canaries(Vec<(&'static str, fn())>);

impl Canaries {
    fn add(&mut self, name: &'static str, body: fn(), _: &[&str], _: &[Mistake]) {
        self.0.push((name, body));
    }
}

#[test]
fn each_canary_passes_on_real_threads() {
    let mut all = Canaries::default();
    canaries::add_all(&mut all);
    assert!(all.0.len() > 20);
    for (name, body) in all.0 {
        println!("{name}");
        body();
    }
}

#[cfg(not(feature = "model"))]
#[test]
fn without_model_nothing_is_larger_than_what_it_stands_for() {
    use latchwork_facade::cell::UnsafeCell;
    use latchwork_facade::sync::{Arc, AtomicPtr, AtomicU8, Condvar, Mutex, RwLock};

    assert_eq!(size_of::<(AtomicU8, UnsafeCell<u8>)>(), 2);
    assert_eq!(size_of::<(AtomicPtr<u8>, Arc<u8>)>(), 2 * size_of::<usize>());
    assert!(size_of::<Mutex<u32>>() <= size_of::<std::sync::Mutex<u32>>());
    assert!(size_of::<RwLock<u32>>() <= size_of::<std::sync::RwLock<u32>>());
    assert!(size_of::<Condvar>() <= size_of::<usize>().max(size_of::<std::sync::Condvar>()));
}

#[test]
fn a_real_thread_hands_its_panic_to_whoever_joins_it() {
    use latchwork_facade::thread;

    assert!(thread::spawn(|| panic!("on purpose")).join().is_err());
    thread::scope(|scope| assert!(scope.spawn(|| panic!("on purpose")).join().is_err()));
    let unjoined = || thread::scope(|scope| drop(scope.spawn(|| panic!("on purpose"))));
    assert!(std::panic::catch_unwind(unjoined).is_err());
}
