//! Resets the facade's objects in statics after each execution, so that the next one starts afresh.
//!
//! An object's bytes are saved before its first use, and copied back when the execution ends. That
//! is valid only for a value that the compiler built, since such a constant owns no heap memory. A
//! value built at run time may own some, even if it is stored inside a static.
//!
//! To tell the two apart, every object starts with the tag [`UNTOUCHED`]. If the executable file
//! has that tag at the object's address, the compiler put the object there. The file is found
//! through `/proc`, so statics are reset only on Linux.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};

/// The tag of an object that has never been used. It is a random number, so that other bytes in the
/// executable are unlikely to match it.
pub(super) const UNTOUCHED: u64 = 0x9e6c_63d0_676a_9a99;

static COMPILED: LazyLock<Option<DataSegment>> = LazyLock::new(DataSegment::of_this_program);

/// Whether `address` is known to lie in a writable static.
pub(super) fn contains(address: usize) -> bool {
    COMPILED.as_ref().is_some_and(|it| address.wrapping_sub(it.start) < it.bytes.len())
}

/// A static's bytes from before its first use. Dropping this puts them back.
pub(super) struct Snapshot {
    start: usize,
    bytes: Box<[MaybeUninit<u8>]>,
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let target = std::ptr::with_exposed_provenance_mut(self.start);
        // SAFETY: the place is in a static, and is writable because the object's tag is an atomic.
        // Snapshots are taken only for `Memory::restoring_statics`, whose caller promises that
        // nothing uses or borrows the object now, and that it has not been replaced. So the bytes
        // are the compiler's constant for this very object, and own no memory. The value that they
        // overwrite is leaked, so whatever points into its heap stays valid.
        unsafe { self.bytes.as_ptr().copy_to_nonoverlapping(target, self.bytes.len()) };
    }
}

/// Clears the tag of an object that is about to be used for the first time. If the object is in a
/// static and the execution resets statics, it first saves the bytes of `owner`, the value that
/// contains the object.
///
/// [`Object::belongs_to`](super::Object::belongs_to) is the only caller. It passes the exposed
/// addresses of a value that it has a reference to.
pub(super) fn first_touch(tag: &AtomicU64, owner: Range<usize>) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let address = std::ptr::from_ref(tag).addr();
    if !COMPILED.as_ref().is_some_and(|it| it.is_untouched(address)) {
        return tag.store(0, Ordering::Release);
    }
    // A thread that takes no snapshot needs the lock too. Otherwise it could clear the tag and
    // write to the object while another thread is copying it.
    let memory = super::memory().filter(|it| it.restores_statics);
    let _alone = ONE_AT_A_TIME.lock().expect("it cannot panic");
    if tag.load(Ordering::Acquire) != UNTOUCHED {
        return;
    }
    if let Some(memory) = memory {
        let source = std::ptr::with_exposed_provenance::<MaybeUninit<u8>>(owner.start);
        // SAFETY: the caller has a reference to these bytes, and `MaybeUninit` allows for padding.
        // Nobody writes them meanwhile: every use of the owner begins with `belongs_to`, so while
        // the tag is `UNTOUCHED` any other thread comes here first and waits for the lock.
        let bytes = unsafe { std::slice::from_raw_parts(source, owner.len()) }.into();
        memory.restore_at_end(Snapshot { start: owner.start, bytes });
    }
    tag.store(0, Ordering::Release);
}

/// The initial contents of the program's writable statics, read from its executable file.
struct DataSegment {
    start: usize,
    bytes: Vec<u8>,
}

impl DataSegment {
    fn of_this_program() -> Option<Self> {
        use std::io::{Read, Seek, SeekFrom};
        static LANDMARK: AtomicU64 = AtomicU64::new(1);
        let hex = |text| usize::from_str_radix(text, 16).ok();
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let (range, offset) = maps.lines().find_map(|line| {
            let mut fields = line.split(' ');
            let (start, end) = fields.next()?.split_once('-')?;
            let range = hex(start)?..hex(end)?;
            let offset = hex(fields.nth(1)?)?;
            range.contains(&LANDMARK.as_ptr().addr()).then_some((range, offset))
        })?;
        let mut file = std::fs::File::open("/proc/self/exe").ok()?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset as u64)).ok()?;
        file.take(range.len() as u64).read_to_end(&mut bytes).ok()?;
        Some(Self { start: range.start, bytes })
    }

    /// Whether the compiler put an object's tag at this address.
    fn is_untouched(&self, address: usize) -> bool {
        let from_there = address.checked_sub(self.start).and_then(|at| self.bytes.get(at..));
        from_there.is_some_and(|bytes| bytes.starts_with(&UNTOUCHED.to_ne_bytes()))
    }
}
