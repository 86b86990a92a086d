//! Resets the facade's objects in statics after each execution, so that the next one starts afresh.
//!
//! An object's bytes are saved before its first use, and copied back when the execution ends. That
//! is done only if all of these are known:
//!
//! 1. The compiler built the value, so it owns no heap memory. Every object starts with the tag
//!    [`UNTOUCHED`], and the executable file must have that tag at the object's address.
//! 2. Nothing but the facade can replace the value or lend it out mutably. A lock of std's around
//!    it could, and is held whenever the object is used. So at the object's first use, the rest of
//!    its static must still be as it was compiled, apart from the objects that have been saved.
//! 3. No guard of a lock in a static is alive at the end.
//! 4. No other thread could be using the object at the end. The harness sees to that.
//!
//! Any other object keeps its value, and a checker reports that. `executable` works only on Linux.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

use super::Object;
use super::executable::DataSegment;

static COMPILED: LazyLock<Option<DataSegment>> = LazyLock::new(DataSegment::of_this_program);
/// How many guards of locks in statics are alive, counting those that were leaked.
static GUARDS: AtomicUsize = AtomicUsize::new(0);

/// The tag of an object that has never been used. It is a random number, so that other bytes in the
/// executable are unlikely to match it.
pub(super) const UNTOUCHED: u64 = 0x9e6c_63d0_676a_9a99;

/// A static's bytes from before its first use.
pub(super) struct Snapshot {
    start: usize,
    bytes: Box<[MaybeUninit<u8>]>,
}

impl Snapshot {
    pub(super) fn place(&self) -> Range<usize> {
        self.start..self.start + self.bytes.len()
    }

    /// Puts the bytes back.
    ///
    /// # Safety
    ///
    /// No other thread may be using the object, and [`has_guards`] must be false.
    pub(super) unsafe fn restore(self) {
        let target = std::ptr::with_exposed_provenance_mut(self.start);
        // SAFETY: the place is in a static, and is writable because the object's tag is an atomic.
        // By rules 1 and 2, the bytes are the compiler's constant for the very object that is there
        // now, and own no memory. By the caller's promise nothing uses or borrows its data. The
        // value that is overwritten is leaked, so whatever points into its heap stays valid.
        unsafe { self.bytes.as_ptr().copy_to_nonoverlapping(target, self.bytes.len()) };
    }
}

/// Whether `address` is known to lie in a writable static.
pub(super) fn contains(address: usize) -> bool {
    COMPILED.as_ref().is_some_and(|it| it.contains(address))
}

pub(super) fn note_guard_made(lock: &Object) {
    if contains(std::ptr::from_ref(lock).addr()) {
        GUARDS.fetch_add(1, Ordering::Relaxed);
    }
}

pub(super) fn note_guard_dropped(lock: &Object) {
    if contains(std::ptr::from_ref(lock).addr()) {
        GUARDS.fetch_sub(1, Ordering::Release);
    }
}

pub(super) fn has_guards() -> bool {
    GUARDS.load(Ordering::Acquire) > 0
}

/// Clears the tag of an object that is about to be used for the first time. If the object is in a
/// static and the execution resets statics, it first saves the bytes of `owner`, the value that
/// contains the object.
///
/// [`Object::belongs_to`](super::Object::belongs_to) is the only caller. It passes the exposed
/// addresses of a value that it has a reference to.
pub(super) fn first_touch(tag: &AtomicU64, owner: Range<usize>) {
    /// The address of each tag whose object has passed the test of rule 2, which is slow.
    static RESTORABLE: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    let address = std::ptr::from_ref(tag).addr();
    let has_tag = |it: &&DataSegment| it.began_with(address, &UNTOUCHED.to_ne_bytes());
    let Some(compiled) = COMPILED.as_ref().filter(has_tag) else {
        return tag.store(0, Ordering::Release);
    };
    // A thread that takes no snapshot needs the lock too. Otherwise it could clear the tag and
    // write to the object while another thread is copying it.
    let memory = super::memory().filter(|it| it.restores_statics);
    let mut restorable = RESTORABLE.lock().expect("it cannot panic");
    if tag.load(Ordering::Acquire) != UNTOUCHED {
        return;
    }
    // An object in the data of one of the facade's locks is reset as a part of that lock.
    if let Some(memory) = memory
        && let saved = memory.saved_statics()
        && !saved.iter().any(|place| place.contains(&address))
        && (restorable.contains(&address) || compiled.is_as_compiled(address, &saved))
    {
        restorable.insert(address);
        let source = std::ptr::with_exposed_provenance::<MaybeUninit<u8>>(owner.start);
        // SAFETY: the caller has a reference to these bytes, and `MaybeUninit` allows for padding.
        // Nobody writes them meanwhile: every use of the owner begins with `belongs_to`, so while
        // the tag is `UNTOUCHED` any other thread comes here first and waits for the lock.
        let bytes = unsafe { std::slice::from_raw_parts(source, owner.len()) }.into();
        memory.restore_at_end(Snapshot { start: owner.start, bytes });
    }
    tag.store(0, Ordering::Release);
}
