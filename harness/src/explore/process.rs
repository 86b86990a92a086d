//! What the operating system tells of this process's threads. Only Linux tells anything.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The threads of a job's process that are the harness's own: the search's, and the heartbeat's.
const OWN_THREADS: usize = 2;
/// How long a thread whose work is done may take to leave the process.
const MAX_EXIT_TIME: Duration = Duration::from_secs(5);

/// A field of a `stat` file, counting from the state, which comes after the program's name.
fn stat_field(path: &Path, index: usize) -> Option<String> {
    let stat = fs::read_to_string(path).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(index).map(str::to_owned)
}

/// How many threads a job's process has besides the harness's own two.
pub(super) fn other_threads() -> Option<usize> {
    const THREAD_COUNT: usize = 17;
    let count: usize = stat_field(Path::new("/proc/self/stat"), THREAD_COUNT)?.parse().ok()?;
    count.checked_sub(OWN_THREADS)
}

/// Waits a while for every other thread to end, and returns whether they are known to have.
pub(super) fn wait_until_alone() -> bool {
    let started = Instant::now();
    loop {
        match other_threads() {
            Some(1..) if started.elapsed() < MAX_EXIT_TIME => {
                std::thread::sleep(Duration::from_micros(50) + started.elapsed() / 8);
            }
            others => return others == Some(0),
        }
    }
}

/// One of this process's threads, as the operating system knows it.
pub(super) struct OsThread(PathBuf);

impl OsThread {
    pub(super) fn current() -> Option<Self> {
        let folder = fs::read_link("/proc/thread-self").ok()?;
        Some(Self(Path::new("/proc").join(folder).join("stat")))
    }

    /// False for a thread that has been woken, however long it has to wait for a core.
    pub(super) fn is_asleep(&self) -> bool {
        stat_field(&self.0, 0).is_some_and(|state| state == "S")
    }
}
