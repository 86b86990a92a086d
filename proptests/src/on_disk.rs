//! Opening and copying databases on any disk, such as a simulated one.

use latchwork::{Database, LogSender, Options, Result, Standby};
use latchwork_facade::disk::Disk;
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::recovery;

pub fn open_database(disk: impl Disk + 'static, options: &Options) -> Result<Database> {
    Database::on_disk(Arc::new(disk), options)
}

pub fn open_standby(disk: impl Disk + 'static, options: &Options) -> Result<Standby> {
    Standby::on_disk(Arc::new(disk), options)
}

pub fn open_sender(disk: impl Disk + 'static, from: Option<u64>) -> Result<LogSender> {
    LogSender::on_disk(Arc::new(disk), from)
}

pub fn backup(source: impl Disk + 'static, target: &dyn Disk) -> Result<()> {
    recovery::backup(&(Arc::new(source) as Arc<dyn Disk>), target, &Default::default())
}

/// The position at which the database's next record will start.
pub fn log_end(database: &Database) -> u64 {
    database.engine().pool.log.end().0
}
