//! A standby that starts from a backup, follows its primary, serves reads, and takes over.
//!
//! The log travels here through a `Vec`. Any `Write` and `Read` will do, such as the two ends of a socket.
//!
//! ```sh
//! cargo run --example standby
//! ```

use latchwork::{Database, LogSender, Options, Query, Standby, Table, Type};

fn add_event(database: &Database, what: &str) -> latchwork::Result<()> {
    database.connect().retrying(|transaction| transaction.insert("events", what))
}

fn count_events(database: &Database) -> latchwork::Result<u64> {
    database.connect().begin()?.count(&Query::new("events"))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let primary_path = directory.path().join("primary");
    let standby_path = directory.path().join("standby");

    // The primary keeps enough old log for a standby to catch up from.
    let options = Options::default().retained_log_bytes(64 << 20);
    let primary = Database::open(&primary_path, &options)?;
    primary.connect().create_table(&Table::new("events").required("what", Type::Text))?;
    add_event(&primary, "before the backup")?;

    // The primary may go on writing during a backup.
    latchwork::backup(&primary_path, &standby_path)?;
    let mut standby = Standby::open(&standby_path, &options)?;
    add_event(&primary, "after the backup")?;
    assert_eq!(count_events(&standby.database())?, 1);

    // Each call to `send` writes whatever has become durable since the last.
    let mut stream = Vec::new();
    LogSender::open(&primary_path, Some(standby.position()))?.send(&mut stream)?;
    standby.receive(&stream[..])?;
    assert_eq!(count_events(&standby.database())?, 2);

    // Stop the old primary first: nothing else keeps two from taking writes.
    primary.close()?;
    let promoted = standby.promote()?;
    add_event(&promoted, "after the promotion")?;
    println!("the new primary has {} events", count_events(&promoted)?);
    Ok(promoted.close()?)
}
