//! Code that is written for std compiles against the facade, and behaves the same with and without
//! `model`. Without it most of these types are std's own, which shows that the tests are right.
#![allow(unsafe_code, reason = "std's unsafe functions are part of the subject")]

use std::any::Any;
use std::borrow::Cow;
use std::error::Error;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::io::{Read, Seek, Write};
use std::panic::{RefUnwindSafe, UnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::pin::Pin;

use latchwork_facade::cell::UnsafeCell;
use latchwork_facade::future::{ArcWake, block_on, spawn, waker};
use latchwork_facade::sync::Ordering::{AcqRel, Relaxed, SeqCst};
use latchwork_facade::sync::{Arc, AtomicPtr, AtomicU32, Barrier, BarrierWaitResult, LazyLock};
use latchwork_facade::sync::{Once, OnceLock, OnceState, Weak, atomic, mpsc};

#[test]
fn raw_pointers_carry_an_arcs_references() {
    let raw = Arc::into_raw(Arc::new(7));
    // SAFETY: each call has a reference to use or to give up.
    unsafe {
        Arc::increment_strong_count(raw);
        let own = Arc::from_raw(raw);
        assert_eq!(Arc::strong_count(&own), 2);
        Arc::decrement_strong_count(raw);
        let weak = Weak::from_raw(Arc::downgrade(&own).into_raw());
        assert_eq!((weak.strong_count(), weak.weak_count()), (1, 1));
        assert_eq!(format!("{own:p} {weak:?}"), format!("{raw:p} (Weak)"));
        assert!(Weak::from_raw(Weak::<u8>::new().into_raw()).upgrade().is_none());
    }
}

#[test]
fn an_arc_is_made_from_slices_and_strings() {
    let slices: [Arc<[u8]>; 7] = [
        (1..=2).collect(),
        [1, 2].into(),
        vec![1, 2].into(),
        [1, 2][..].into(),
        (&mut [1, 2][..]).into(),
        Cow::Borrowed(&[1, 2][..]).into(),
        Arc::<str>::from("\x01\x02").into(),
    ];
    assert!(slices.iter().all(|slice| **slice == [1, 2]));
    assert!(Arc::<[u8; 3]>::try_from(slices[0].clone()).is_err());
    assert_eq!(*Arc::<[u8; 2]>::try_from(slices[0].clone()).unwrap(), [1, 2]);
    assert_eq!(Arc::<CStr>::from(c"a"), Arc::from(CString::from(c"a")));
    assert_eq!(Arc::<OsStr>::from(OsStr::new("a")), Arc::from(OsString::from("a")));
    assert_eq!(Arc::<Path>::from(Path::new("a")), Arc::from(PathBuf::from("a")));
    assert!(Arc::<[u8]>::default().is_empty() && Arc::<str>::default().is_empty());
    assert!(Arc::<CStr>::default().is_empty());
    assert_eq!(*Pin::<Arc<u8>>::default(), 0);
}

#[test]
fn an_arc_is_initialised_in_place() {
    let mut one = Arc::<u8>::new_uninit();
    let mut many = Arc::<[u8]>::new_uninit_slice(1);
    Arc::get_mut(&mut one).unwrap().write(7);
    Arc::get_mut(&mut many).unwrap()[0].write(7);
    // SAFETY: each byte has been written or zeroed.
    unsafe {
        assert_eq!((*one.assume_init(), many.assume_init()[0]), (7, 7));
        assert_eq!(*Arc::<u8>::new_zeroed().assume_init(), 0);
        assert_eq!(*Arc::<[u8]>::new_zeroed_slice(2).assume_init(), [0, 0]);
    }
}

#[test]
fn make_mut_clones_only_a_shared_value() {
    let mut text = Arc::<str>::from("a");
    let shared = Arc::clone(&text);
    Arc::make_mut(&mut text).make_ascii_uppercase();
    assert_eq!((&*text, &*shared), ("A", "a"));

    let mut list = Arc::new(vec![1]);
    let buffer = list.as_ptr();
    let weak = Arc::downgrade(&list);
    assert_eq!(Arc::make_mut(&mut list).as_ptr(), buffer);
    assert!(weak.upgrade().is_none());
}

#[test]
fn an_arc_passes_for_its_value() {
    let any: Arc<dyn Any + Send + Sync> = Arc::from(Box::new(7_u8) as Box<dyn Any + Send + Sync>);
    assert_eq!(*any.downcast::<i8>().unwrap_err().downcast::<u8>().unwrap(), 7);
    let error: &dyn Error = &Arc::new(std::fmt::Error);
    assert!(error.source().is_none());

    let mut file = Arc::new(tempfile::tempfile().unwrap());
    let mut text = String::new();
    file.write_all(b"a").unwrap();
    file.rewind().unwrap();
    file.read_to_string(&mut text).unwrap();
    assert_eq!(text, "a");
}

#[test]
fn the_auto_traits_are_stds() {
    fn has_all<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    has_all::<(Arc<std::marker::PhantomPinned>, Weak<u8>, AtomicU32, AtomicPtr<u8>)>();
    has_all::<(Once, OnceLock<u8>, LazyLock<u8>, Barrier, BarrierWaitResult)>();
    has_all::<(mpsc::Sender<std::cell::Cell<u8>>, mpsc::SyncSender<u8>)>();
}

#[test]
#[allow(deprecated)]
fn atomics_have_every_operation() {
    let number = atomic::ATOMIC_USIZE_INIT;
    let mut seen = None;
    assert_eq!(number.update(SeqCst, SeqCst, |old| *seen.insert(old) + 1), 0);
    assert_eq!((seen, number.compare_and_swap(1, 2, AcqRel)), (Some(0), 1));
    atomic::compiler_fence(SeqCst);
    atomic::spin_loop_hint();
    // SAFETY: no other thread has the atomic.
    assert_eq!(unsafe { *number.as_ptr() }, 2);

    let pointer = AtomicPtr::<u32>::default();
    let before = [
        pointer.fetch_ptr_add(3, Relaxed),
        pointer.fetch_ptr_sub(1, Relaxed),
        pointer.fetch_byte_add(3, Relaxed),
        pointer.fetch_byte_sub(1, Relaxed),
        pointer.fetch_or(3, Relaxed),
        pointer.fetch_and(6, Relaxed),
        pointer.fetch_xor(3, Relaxed),
    ];
    assert_eq!(before.map(|it| it.addr()), [0, 12, 8, 11, 10, 11, 2]);
    assert_eq!(format!("{pointer:p}"), "0x1");
}

#[test]
#[expect(clippy::needless_late_init, reason = "the cell must be dropped after the number")]
fn a_cell_gives_raw_pointers_and_may_outlive_what_it_borrows() {
    let cell;
    let number = 7;
    cell = UnsafeCell::from(&number);
    assert_eq!(cell.get(), UnsafeCell::raw_get(&cell));
    // SAFETY: nothing else uses the cell.
    assert_eq!(unsafe { **cell.get() }, 7);
    assert_eq!(format!("{cell:?}"), "UnsafeCell { .. }");
}

#[test]
fn a_panic_poisons_a_once_and_a_lazy_lock_but_not_a_once_lock() {
    let once = Once::new();
    assert!(catch_unwind(|| once.call_once(|| panic!("on purpose"))).is_err());
    assert!(catch_unwind(|| once.call_once(|| ())).is_err());
    assert!(catch_unwind(|| once.wait()).is_err());
    once.call_once_force(|state: &OnceState| assert!(state.is_poisoned()));
    once.call_once(|| unreachable!());
    once.wait();
    once.wait_force();
    assert!(once.is_completed());
    Once::new().call_once_force(|state| assert!(!state.is_poisoned()));

    let lazy = LazyLock::<u8>::new(|| panic!("on purpose"));
    assert!(catch_unwind(|| *lazy).is_err() && catch_unwind(|| *lazy).is_err());
    assert_eq!(LazyLock::get(&lazy), None);

    let cell = OnceLock::new();
    assert!(catch_unwind(|| cell.get_or_init(|| panic!("on purpose"))).is_err());
    assert_eq!(cell.set(7), Ok(()));
}

#[test]
fn once_cells_are_compared_copied_and_changed() {
    let cell = OnceLock::from(7);
    assert_eq!(cell.clone(), cell);
    assert_ne!(OnceLock::new().clone(), cell);

    let mut lazy = LazyLock::<u8>::default();
    assert_eq!(format!("{lazy:?} {cell:?}"), "LazyLock(<uninit>) OnceLock(7)");
    assert_eq!(LazyLock::get_mut(&mut lazy), None);
    *lazy += 1;
    *LazyLock::force_mut(&mut lazy) += 1;
    assert_eq!(format!("{lazy:?} {:?}", Once::new()), "LazyLock(2) Once { .. }");
}

#[test]
fn a_channels_iterators_have_names() {
    let (sender, receiver) = mpsc::channel();
    (1..=3).for_each(|number| sender.send(number).unwrap());
    let mut waiting: mpsc::Iter<'_, u8> = IntoIterator::into_iter(&receiver);
    let polling: mpsc::TryIter<'_, u8> = receiver.try_iter();
    assert_eq!((waiting.next(), Vec::from_iter(polling)), (Some(1), vec![2, 3]));
    assert!(format!("{:?}", receiver.into_iter()).starts_with("IntoIter"));
}

#[test]
fn a_barrier_for_one_thread_or_none_never_waits() {
    static BARRIERS: [Barrier; 2] = [Barrier::new(0), Barrier::new(1)];
    assert!(BARRIERS.iter().all(|it| it.wait().is_leader() && it.wait().is_leader()));
}

#[test]
fn a_waker_owns_one_reference() {
    struct Wakes(AtomicU32);

    impl ArcWake for Wakes {
        fn wake_by_ref(this: &Arc<Self>) {
            this.0.fetch_add(1, Relaxed);
        }
    }

    let wakes = Arc::new(Wakes(AtomicU32::new(0)));
    let first = waker(Arc::clone(&wakes));
    let second = first.clone();
    assert!(first.will_wake(&second));
    first.wake_by_ref();
    assert_eq!(Arc::strong_count(&wakes), 3);
    first.wake();
    drop(second);
    assert_eq!((wakes.0.load(Relaxed), Arc::strong_count(&wakes)), (2, 1));
}

#[test]
fn a_tasks_panic_reaches_whoever_awaits_it() {
    let panic = block_on(spawn(async { panic!("on purpose") })).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"on purpose"));
}
