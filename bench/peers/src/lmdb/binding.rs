//! A safe layer over the few calls that the job needs. heed, which wraps the same library, cannot
//! renew a read transaction, and so allocates one for each lookup.

use std::ffi::{CStr, CString, c_int, c_uint};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use latchwork_bench_job::Result;
use lmdb_master_sys as ffi;

const MAP_BYTES: usize = 16 << 30;
const MAX_READERS: c_uint = 1024;
const NO_VALUE: ffi::MDB_val = ffi::MDB_val { mv_size: 0, mv_data: null_mut() };

fn succeeded(code: c_int) -> Result {
    if code == ffi::MDB_SUCCESS {
        return Ok(());
    }
    // SAFETY: it returns a terminated string for any code.
    Err(unsafe { CStr::from_ptr(ffi::mdb_strerror(code)) }.to_string_lossy().into())
}

fn was_found(code: c_int) -> Result<bool> {
    if code == ffi::MDB_NOTFOUND { Ok(false) } else { succeeded(code).map(|()| true) }
}

fn value_of<T>(source: &T) -> ffi::MDB_val {
    ffi::MDB_val { mv_size: size_of::<T>(), mv_data: std::ptr::from_ref(source).cast_mut().cast() }
}

/// # Safety
/// `value` must come from a transaction that stays open and unchanged for `'t`.
unsafe fn bytes_of<'t>(value: ffi::MDB_val) -> &'t [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(value.mv_data.cast(), value.mv_size) }
}

/// A map with integer keys.
#[derive(Clone, Copy)]
pub struct Map(ffi::MDB_dbi);

pub struct Environment(*mut ffi::MDB_env);

// SAFETY: an environment is made to be shared by threads. Transactions are not, and are not `Send`.
unsafe impl Sync for Environment {}

impl Environment {
    /// Also opens or creates the maps with these names.
    pub fn open(directory: &Path, flags: c_uint, names: [&CStr; 2]) -> Result<(Self, [Map; 2])> {
        let path = CString::new(directory.as_os_str().as_bytes())?;
        let mut raw = null_mut();
        // SAFETY: the handle is used only once it has been made, and each string outlives its call.
        // Nothing else changes the directory while it is mapped.
        unsafe {
            succeeded(ffi::mdb_env_create(&mut raw))?;
            let environment = Self(raw);
            succeeded(ffi::mdb_env_set_mapsize(raw, MAP_BYTES))?;
            succeeded(ffi::mdb_env_set_maxdbs(raw, names.len() as c_uint))?;
            succeeded(ffi::mdb_env_set_maxreaders(raw, MAX_READERS))?;
            succeeded(ffi::mdb_env_open(raw, path.as_ptr(), flags, 0o600))?;
            let transaction = environment.write()?;
            let mut maps = [Map(0); 2];
            for (name, map) in names.iter().zip(&mut maps) {
                let flags = ffi::MDB_CREATE | ffi::MDB_INTEGERKEY;
                succeeded(ffi::mdb_dbi_open(transaction.0, name.as_ptr(), flags, &mut map.0))?;
            }
            transaction.commit()?;
            Ok((environment, maps))
        }
    }

    fn begin(&self, flags: c_uint) -> Result<Transaction<'_>> {
        let mut raw = null_mut();
        // SAFETY: the environment is open, and the transaction borrows it.
        succeeded(unsafe { ffi::mdb_txn_begin(self.0, null_mut(), flags, &mut raw) })?;
        Ok(Transaction(raw, PhantomData))
    }

    pub fn write(&self) -> Result<Transaction<'_>> {
        self.begin(0)
    }

    pub fn reader(&self) -> Result<Reader<'_>> {
        let transaction = self.begin(ffi::MDB_RDONLY)?;
        // SAFETY: it is a live read transaction.
        unsafe { ffi::mdb_txn_reset(transaction.0) };
        Ok(Reader(transaction))
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        // SAFETY: no transaction borrows it any more.
        unsafe { ffi::mdb_env_close(self.0) }
    }
}

/// A read transaction that holds no snapshot between uses.
pub struct Reader<'e>(Transaction<'e>);

impl Reader<'_> {
    pub fn in_snapshot<T>(
        &mut self,
        read: impl FnOnce(&Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        // SAFETY: it is a read transaction that has been reset.
        succeeded(unsafe { ffi::mdb_txn_renew(self.0.0) })?;
        let outcome = read(&self.0);
        // SAFETY: nothing that `read` borrowed can have left it.
        unsafe { ffi::mdb_txn_reset(self.0.0) };
        outcome
    }
}

pub struct Transaction<'e>(*mut ffi::MDB_txn, PhantomData<&'e Environment>);

impl Transaction<'_> {
    pub fn get(&self, map: Map, key: u64) -> Result<Option<&[u8]>> {
        let mut value = NO_VALUE;
        // SAFETY: the key outlives the call, and the value borrows the transaction.
        unsafe {
            let code = ffi::mdb_get(self.0, map.0, &mut value_of(&key), &mut value);
            Ok(was_found(code)?.then(|| bytes_of(value)))
        }
    }

    pub fn put<const N: usize>(
        &mut self,
        map: Map,
        key: u64,
        value: [u8; N],
        flags: c_uint,
    ) -> Result {
        // SAFETY: the key and the value outlive the call, which copies them.
        succeeded(unsafe {
            ffi::mdb_put(self.0, map.0, &mut value_of(&key), &mut value_of(&value), flags)
        })
    }

    /// Returns false, and changes nothing, if the map has the key.
    pub fn put_if_absent<const N: usize>(
        &mut self,
        map: Map,
        key: u64,
        value: [u8; N],
    ) -> Result<bool> {
        let flags = ffi::MDB_NOOVERWRITE;
        // SAFETY: the key and the value outlive the call, which copies them.
        let code = unsafe {
            ffi::mdb_put(self.0, map.0, &mut value_of(&key), &mut value_of(&value), flags)
        };
        if code == ffi::MDB_KEYEXIST { Ok(false) } else { succeeded(code).map(|()| true) }
    }

    pub fn entries(&self, map: Map) -> Result<Entries<'_>> {
        let mut cursor = null_mut();
        // SAFETY: the cursor borrows the transaction.
        succeeded(unsafe { ffi::mdb_cursor_open(self.0, map.0, &mut cursor) })?;
        Ok(Entries { cursor, start: None, transaction: PhantomData })
    }

    pub fn commit(self) -> Result {
        // SAFETY: this frees the transaction even if it fails, and it is not dropped afterwards.
        succeeded(unsafe { ffi::mdb_txn_commit(std::mem::ManuallyDrop::new(self).0) })
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // SAFETY: it has not been committed, and nothing borrows it.
        unsafe { ffi::mdb_txn_abort(self.0) }
    }
}

/// A map's keys and values, in order.
pub struct Entries<'t> {
    cursor: *mut ffi::MDB_cursor,
    /// The key to seek, if the next step is to do that.
    start: Option<u64>,
    transaction: PhantomData<&'t Transaction<'t>>,
}

impl<'t> Entries<'t> {
    /// Skips the keys that are below `key`.
    pub fn starting_at(mut self, key: u64) -> Self {
        self.start = Some(key);
        self
    }

    fn step(&mut self, operation: ffi::MDB_cursor_op) -> Result<Option<(u64, &'t [u8])>> {
        let start = self.start.take();
        let mut key = start.as_ref().map_or(NO_VALUE, value_of);
        let mut value = NO_VALUE;
        // SAFETY: the cursor is open, `start` outlives the call, and its transaction is borrowed for `'t`.
        unsafe {
            if !was_found(ffi::mdb_cursor_get(self.cursor, &mut key, &mut value, operation))? {
                return Ok(None);
            }
            Ok(Some((u64::from_ne_bytes(bytes_of(key).try_into()?), bytes_of(value))))
        }
    }

    pub fn last_key(mut self) -> Result<Option<u64>> {
        Ok(self.step(ffi::MDB_LAST)?.map(|(key, _)| key))
    }
}

impl<'t> Iterator for Entries<'t> {
    type Item = Result<(u64, &'t [u8])>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step(if self.start.is_some() { ffi::MDB_SET_RANGE } else { ffi::MDB_NEXT }).transpose()
    }
}

impl Drop for Entries<'_> {
    fn drop(&mut self) {
        // SAFETY: its transaction is still open.
        unsafe { ffi::mdb_cursor_close(self.cursor) }
    }
}
