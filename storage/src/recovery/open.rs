//! Opening a database.

use latchwork_facade::disk::Disk;
use latchwork_facade::sync::{AtomicBool, AtomicU64, Label, Mutex, unmodelled::Arc};

use super::checkpoint::Checkpointer;
use super::control::{Control, Role, holds_a_database, missing_control};
use super::full_disk::if_room;
use super::growth::RedoGrowthLimit;
use super::interval::CheckpointInterval;
use super::log_end::{LogSurvey, log_ends_early, make_end_durable, survey};
use super::record::Record;
use super::{Engine, NOT_WRITING};
use crate::buffer::{Descriptors, Pool, Session};
use crate::config::Config;
use crate::error::{Details, Error, IoContext, Result};
use crate::index::btree;
use crate::rank;
use crate::txn::{PageReuseHorizon, Registry};
use crate::wal::{Health, Log, LogReader};

impl Engine {
    /// Opens the database and recovers it, or creates it if `role` is primary and there is none.
    ///
    /// It locks the directory, reads the control file, finds the log's end and makes the log
    /// durable that far. Then it redoes the records from the redo point, and ends with a
    /// checkpoint, which on a primary begins a new epoch.
    pub fn open(disk: Arc<dyn Disk>, config: &Config, role: Role) -> Result<Self> {
        let descriptors = Arc::new(Descriptors::new(disk, config.tuning.open_data_files));
        let disk: Arc<dyn Disk> = descriptors.clone();
        let location = disk.location();
        let in_use = || {
            Error::InUse(
                Details::new(format!(
                    "the database at {location}, which has one writer at a time,"
                ))
                .at(&location),
            )
        };
        let ownership = disk.try_own().io_context("lock", &location)?.ok_or_else(in_use)?;
        let control = read_or_create_control(&*disk, config, role)?;
        let pool_config = config.pool_config(control.page_size)?;
        let segments = control.segments(&disk);
        let LogSurvey { durable, end, removals } = survey(&segments, &control)?;
        let health = Arc::clone(&descriptors.health);
        let log = Log::resume(segments.clone(), health, end, config.log_tuning(control.page_size));
        if !config.is_read_only {
            make_end_durable(&segments, control.role, durable, end)?;
            btree::remove_scratch_files(&*disk)?;
            log.keep_reserve();
            if role != Role::Standby {
                log.await_epoch();
                log.allow_use_of_reserve();
            }
            log.take_stock()?;
            if role == Role::Standby {
                // Erasing has removed its spares, and it may not grow again before it is promoted.
                if_room(log.require_reserve())?;
            }
        }

        let pool = Arc::new(Pool::new(descriptors, Arc::new(log), pool_config)?);
        let registry =
            Registry::new(&control.status, role == Role::Standby, config.registry_tuning());
        let mut checkpointer = Checkpointer::new(control, RedoGrowthLimit::for_recovery(removals));
        let session = Session::new(Arc::clone(&pool));
        if checkpointer.replayed.lsn < end {
            LogReader::new(&segments, checkpointer.replayed.lsn).read_while(|frame| {
                checkpointer.redo(
                    (&session, &registry),
                    &frame,
                    &Record::of(&frame, &segments)?,
                    &mut || (),
                )?;
                Ok(frame.end() < end)
            })?;
        }
        if checkpointer.replayed.lsn != end {
            return Err(log_ends_early(&segments, checkpointer.replayed.lsn, end));
        }
        checkpointer.growth.end_recovery();
        let engine = Self {
            interval: CheckpointInterval::new(config, &pool.config),
            pool,
            horizon: Arc::new(PageReuseHorizon::new(end)),
            registry: Arc::new(registry),
            config: config.clone(),
            last_crash: AtomicU64::new(checkpointer.last_crash().0)
                .labelled(Label::new("last crash")),
            checkpointer: Mutex::new(checkpointer).labelled(rank::CHECKPOINT),
            checkpointed_at: AtomicU64::new(NOT_WRITING)
                .labelled(Label::new("checkpoint position")),
            has_lost_counts: AtomicBool::new(false).labelled(Label::new("lost-counts flag")),
            _ownership: ownership,
        };
        match engine.checkpoint() {
            // Without an epoch the database can still be read. On a full disk, each write tries
            // again to begin one.
            Ok(()) | Err(Error::DiskFull { .. } | Error::ReadOnly) => Ok(engine),
            Err(error) => Err(error),
        }
    }
}

/// Reads the control file and checks that it suits `role`. If there is no database and `role` is
/// not standby, writes the control file of a new one.
fn read_or_create_control(disk: &dyn Disk, config: &Config, role: Role) -> Result<Control> {
    match (Control::read(disk)?, role == Role::Standby) {
        (Some(control), true) if control.role != Role::Standby => Err(Error::IsPrimary),
        (Some(control), false) if control.role == Role::Standby => Err(Error::IsStandby),
        (Some(control), _) => Ok(control),
        (None, _) if holds_a_database(disk)? => Err(missing_control()),
        (None, true) => Err(Error::NotFound(
            Details::new(format!("a backup at {}", disk.location())).at(&disk.location()),
        )),
        (None, false) => {
            // Refuse a bad pool size before anything is written.
            config.pool_config(config.page_size)?;
            let control = Control::of_new_database(config.page_size, config.segment_bytes);
            control.write(disk, &Health::default()).map(|()| control)
        }
    }
}
