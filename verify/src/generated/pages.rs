//! Histories of the buffer pool and the log, with no index or table, on a disk that fails.
//!
//! Some bugs need a preemption in one short window, and a disk failure in another actor at just
//! that moment. It takes very many executions to hit both, so these programs are kept very short.
//!
//! The actors append distinct numbers to a few pages, and a ledger records how far the log of each
//! append is known to have got. After a crash or in a backup, each page must hold every value that
//! had got far enough, and none that was never appended.

use std::fmt;
use std::sync::Mutex;

use latchwork::{Database, Options};
use latchwork_harness::{Broken, SimDisk, Survivors, actor_name, ensure, reached};
use latchwork_harness::{Cast, Draw, Fault, Generator, Outcome, Play, Program, Scenario, Setting};
use latchwork_lab::driver::PageClient;

use super::operations::FAULTS;
use crate::fixture::aftermath::{has_failed_to_sync, may_have_halted, open, opened};
use crate::fixture::pages::{PAGES_PER_FILE, PageWorld, appended};
use crate::fixture::shorthand::{back_up, log_end, open_database, open_standby};
use crate::fixture::{OrBroken, check_pool, locked, small_options, unless_disk_failed};

const HISTORIES: usize = 8000;
/// One frame for each actor, and one to spare.
const FRAMES: usize = 4;
/// The actors append to this many pages of the first file.
const PAGES: u32 = 3;
/// This many records fill about a third of a log segment.
const RECORDS_IN_A_FILL: usize = 24;
const FAULT_DELAYS: u8 = 4;

const SETTINGS: &[Setting] = &[
    Setting::new("log-credit", &["ample", "none"]),
    Setting::new("log", &["fresh", "segments-to-recycle"]),
    Setting::new("ending", &["kill", "power-loss", "partial-power-loss"]),
];

/// How far an append's log record is known to have got: to the log's buffer, to the operating
/// system, or to the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum LogProgress {
    Buffered,
    Written,
    Synced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum PageOp {
    /// Appends a new value to this page, and waits until its log record has reached the level.
    Append(u32, LogProgress),
    Read(u32),
    /// Reads pages of the second file, to evict those that the actors append to.
    Evict,
    /// Lengthens the log, by writing to a page that nobody checks.
    Fill,
    Checkpoint,
    GrowLog,
    RemoveSpareLog,
    Backup,
    /// Makes the fault strike after this many more disk operations.
    Break(Fault, u8),
}

impl fmt::Display for PageOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Append(page, LogProgress::Buffered) => write!(f, "append to page {page}"),
            Self::Append(page, LogProgress::Written) => {
                write!(f, "append to page {page} and write the log")
            }
            Self::Append(page, LogProgress::Synced) => write!(f, "append to page {page} and sync"),
            Self::Read(page) => write!(f, "read page {page}"),
            Self::Evict => f.write_str("read other pages"),
            Self::Fill => f.write_str("lengthen the log"),
            Self::Checkpoint => f.write_str("checkpoint"),
            Self::GrowLog => f.write_str("grow the log"),
            Self::RemoveSpareLog => f.write_str("remove the spare log"),
            Self::Backup => f.write_str("back up"),
            Self::Break(fault, delay) => {
                write!(f, "have the disk meet {fault:?} after {delay} operations")
            }
        }
    }
}

/// Returns a list for each kind of operation except `Break`, with every argument that it takes. The
/// first three are the appends.
fn families() -> Vec<Vec<PageOp>> {
    let appends = [LogProgress::Buffered, LogProgress::Written, LogProgress::Synced]
        .map(|level| Vec::from_iter((0..PAGES).map(|page| PageOp::Append(page, level))));
    let others = [
        PageOp::Evict,
        PageOp::Fill,
        PageOp::Checkpoint,
        PageOp::GrowLog,
        PageOp::RemoveSpareLog,
        PageOp::Backup,
    ];
    let reads = Vec::from_iter((0..PAGES).map(PageOp::Read));
    appends.into_iter().chain([reads]).chain(others.map(|op| vec![op])).collect()
}

fn faults() -> Vec<PageOp> {
    let with_delays = |fault| (0..FAULT_DELAYS).map(move |delay| PageOp::Break(fault, delay));
    FAULTS.into_iter().flat_map(with_delays).collect()
}

/// Draws a program of two or three actors, each of which uses only a few families. The first two
/// always have appends among theirs. Three programs in four also inject a fault.
fn history(draw: &mut Draw<PageOp>) -> Program<PageOp> {
    let families = families();
    let faults = faults();
    let appends = &families[draw.below(3)];
    let mut actors = Vec::new();
    for actor in 0..2 + draw.below(2) {
        let mut habits =
            Vec::from_iter((0..1 + draw.below(3)).map(|_| &families[draw.below(families.len())]));
        habits.extend((actor < 2).then_some(appends));
        let next = |_| {
            let family = habits[draw.below(habits.len())];
            family[draw.below(family.len())]
        };
        actors.push(Vec::from_iter((0..5).map(next)));
    }
    if draw.below(4) > 0 {
        let actor = draw.below(actors.len());
        let place = draw.below(5);
        actors[actor].insert(place, faults[draw.below(faults.len())]);
    }
    Program { world: draw.random_world(), actors }
}

/// The page and the level of each append, indexed by the value that it appended. An append that is
/// in progress, or has failed, has no level.
type Ledger = Vec<(u32, Option<LogProgress>)>;

/// Requires that `found`, the values on `page`, includes each one that had reached `level` in
/// `ledger`. The page must have been read, or copied, after `ledger` was taken.
fn require_values(
    rule: &str,
    page: u32,
    found: Vec<u32>,
    ledger: &Ledger,
    level: LogProgress,
) -> Outcome {
    let found = appended((1, page), found)?;
    for (value, &(own_page, reached)) in (0..).zip(ledger) {
        let is_owed = own_page == page && reached >= Some(level);
        ensure!(
            !is_owed || found.contains(&value),
            rule,
            "page {page} has {found:?}, and lacks {value}"
        );
    }
    Ok(())
}

/// Checks the pages of a recovered database or a backup. They must hold every value that had
/// reached `level` in `ledger`, and only values that `latest` records as appended, each once.
fn require_recovered(
    pages: &PageClient,
    [ledger, latest]: [&Ledger; 2],
    level: LogProgress,
) -> Outcome {
    (0..PAGES).try_for_each(|page| {
        let found = pages.values((1, page)).or_broken()?;
        let values = appended((1, page), found.clone())?;
        let was_appended = |&value: &u32| matches!(latest.get(value as usize), Some(&(own, Some(_))) if own == page);
        let is_possible = values.is_sorted_by(|a, b| a < b) && values.iter().all(was_appended);
        ensure!(is_possible, "nothing-invented", "page {page} has {values:?}");
        require_values("acknowledged-work-survives", page, found, ledger, level)
    })
}

/// The state that the actors of one execution share.
struct PageStage {
    disk: SimDisk,
    database: Database,
    options: Options,
    ledger: Mutex<Ledger>,
    /// Each backup, with the ledger as it stood when that backup began.
    backups: Mutex<Vec<(SimDisk, Ledger)>>,
}

impl PageStage {
    fn perform(&self, pages: &PageClient, op: PageOp) -> Outcome {
        let before = locked(&self.ledger).clone();
        let attempt = match op {
            PageOp::Append(page, level) => self.append(pages, page, level),
            PageOp::Read(page) => match pages.values((1, page)) {
                Ok(found) => {
                    return require_values(
                        "write-is-kept",
                        page,
                        found,
                        &before,
                        LogProgress::Buffered,
                    );
                }
                Err(error) => Err(error),
            },
            PageOp::Evict => (0..PAGES_PER_FILE - 1).try_for_each(|page| pages.touch((2, page))),
            PageOp::Fill => {
                (0..RECORDS_IN_A_FILL).try_for_each(|_| pages.create((2, PAGES_PER_FILE - 1)))
            }
            // A checkpoint makes durable every append that had finished before it began.
            PageOp::Checkpoint => self.database.checkpoint().map(|()| {
                for (now, then) in locked(&self.ledger).iter_mut().zip(&before) {
                    now.1 = now.1.max(then.1.and(Some(LogProgress::Synced)));
                }
            }),
            PageOp::GrowLog => self.database.engine().grow_log_step(),
            PageOp::RemoveSpareLog => self.database.engine().pool.log.remove_spare_segments(),
            PageOp::Backup => {
                let target = SimDisk::default();
                match back_up(self.disk.with_torn_reads(), &target) {
                    // A full disk breaks a backup's hold on the log.
                    Err(latchwork::Error::LogGone { .. })
                        if self.disk.struck() == Some(Fault::Full) =>
                    {
                        Ok(())
                    }
                    copied => copied.map(|()| locked(&self.backups).push((target, before))),
                }
            }
            PageOp::Break(fault, delay) => {
                self.disk.inject(fault, delay.into());
                Ok(())
            }
        };
        unless_disk_failed(&self.disk, attempt).map(drop)
    }

    fn append(&self, pages: &PageClient, page: u32, level: LogProgress) -> latchwork::Result<()> {
        let value = {
            let mut ledger = locked(&self.ledger);
            ledger.push((page, None));
            ledger.len() - 1
        };
        let note = |level| {
            let reached = &mut locked(&self.ledger)[value].1;
            *reached = Some(level).max(*reached);
        };
        pages.append((1, page), value as u32).map(|()| note(LogProgress::Buffered))?;
        match level {
            LogProgress::Buffered => Ok(()),
            LogProgress::Written => pages.write_out().map(|()| note(level)),
            LogProgress::Synced => pages.commit().map(|()| note(level)),
        }
    }

    /// The final check. Unless the process has stopped, the pages must still be readable, and
    /// writable too if the database cannot have halted. It then crashes as `ending` says, and
    /// checks the recovered pages and every backup.
    fn check(self, ending: &str) -> Outcome {
        check_pool(&self.database)?;
        if self.disk.struck() != Some(Fault::Stop) {
            self.disk.heal();
            let pages = PageClient::new(self.database.engine());
            (0..PAGES).try_for_each(|page| self.perform(&pages, PageOp::Read(page)))?;
            if !may_have_halted(&self.disk) {
                let mut appends =
                    (0..PAGES).map(|page| self.append(&pages, page, LogProgress::Buffered));
                appends.try_for_each(|it| {
                    it.map_err(|error| Broken::new("further-writes-work", error))
                })?;
            }
        }
        let ledger = locked(&self.ledger).clone();
        let (disk, level) = match ending {
            // After a failed sync, the operating system may have dropped writes that it had
            // accepted.
            "kill" if has_failed_to_sync(&self.disk) => {
                (self.disk.after_restart(), LogProgress::Synced)
            }
            "kill" => (self.disk.after_restart(), LogProgress::Written),
            "power-loss" => (self.disk.after_power_loss(Survivors::None), LogProgress::Synced),
            _ => {
                let seed = log_end(&self.database);
                (self.disk.after_power_loss(Survivors::Mixed(seed)), LogProgress::Synced)
            }
        };
        let recovered = opened(open(&disk, &self.options))?;
        require_recovered(&PageClient::new(recovered.engine()), [&ledger; 2], level)?;
        disk.after_restart();
        for (disk, earlier) in locked(&self.backups).iter() {
            let standby = opened(open_standby(disk.clone(), &self.options))?;
            require_recovered(
                &PageClient::new(standby.database().engine()),
                [earlier, &ledger],
                LogProgress::Synced,
            )?;
            reached("backup compared");
            disk.after_restart();
        }
        Ok(())
    }
}

fn set_up(program: &Program<PageOp>) -> Outcome<Cast> {
    let mut options = small_options(FRAMES).log_segment_bytes(4 << 10).retained_log_bytes(0);
    let disk = PageWorld::new_disk(&options)?;
    if program.world.get("log-credit") == "none" {
        let tuning = &mut options.storage.tuning;
        tuning.log_credit_bytes = 0;
        tuning.log_growth_bytes = 1 << 10;
    }
    let database = open_database(disk.clone(), &options)?;
    let stage =
        PageStage { disk, database, options, ledger: Mutex::default(), backups: Mutex::default() };
    if program.world.get("log") == "segments-to-recycle" {
        let pages = PageClient::new(stage.database.engine());
        (0..4).try_for_each(|_| stage.perform(&pages, PageOp::Fill))?;
    }
    let mut play = Play::new(stage);
    for (n, operations) in program.actors.iter().cloned().enumerate() {
        play = play.actor(actor_name(n), move |stage| {
            let pages = PageClient::new(stage.database.engine());
            operations.into_iter().try_for_each(|op| stage.perform(&pages, op))
        });
    }
    let ending = program.world.get("ending");
    play.check(move |stage| stage.check(ending))
}

pub(super) fn scenario() -> Scenario {
    let about = "Commits, evictions, checkpoints and backups of bare pages, as the disk fails";
    let histories = |draw: &mut _| (0..HISTORIES).map(|_| history(draw)).collect();
    Generator::new([families().concat(), faults()].concat(), SETTINGS, set_up)
        .scenario("generated/histories-of-pages", about, histories)
        .random(1)
        .marks(&["backup compared"])
}
