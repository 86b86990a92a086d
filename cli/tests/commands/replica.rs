//! A primary and a standby, joined by a pipe.

use latchwork::{Database, LogSender, Options, Table, Type};

use crate::{Outcome, Scratch, numbered_rows, wait_until};

/// The sender's outcome, and the standby's.
fn ship(scratch: &Scratch, flags: &str) -> [Outcome; 2] {
    let mut sender = scratch.command(&format!("wal send db {flags}")).spawn().unwrap();
    let standby = scratch.command("standby copy").stdin(sender.stdout.take().unwrap()).spawn();
    [sender, standby.unwrap()].map(Outcome::of)
}

#[test]
fn a_backup_follows_later_commands_and_is_promoted() {
    let scratch = Scratch::with_rows(100);
    scratch.run("backup db copy").ok();
    scratch.run("backup db copy").fails(1, &["already a database"]);
    // More than one segment of log, which each closing would otherwise recycle.
    scratch.feed("import db t -", numbered_rows(100..400_000)).ok();
    scratch.run("delete db t --where 'id % 1000 = 1'").ok();
    let [_, report] = ship(&scratch, "").map(Outcome::ok);
    assert_eq!(scratch.count("copy t"), 399_600);

    scratch.run("index db t by_id --on id --where 'id < 50'").ok();
    for outcome in ship(&scratch, &format!("--from {}", report.rsplit(' ').next().unwrap())) {
        outcome.ok();
    }
    let standby = scratch.files("copy");
    crate::assert_has(&scratch.run("query copy t --where id=7 --explain").ok(), &["by_id"]);
    scratch.run("check copy").ok();
    assert!(scratch.files("copy") == standby);

    scratch.run("delete copy t --where id=7").fails(1, &["latchwork promote"]);
    scratch.run("promote copy").ok();
    scratch.run("delete copy t --where id=7").ok();
    assert_eq!(scratch.count("copy t"), 399_599);
    scratch.run("promote copy").fails(1, &["already a primary"]);
}

#[test]
fn a_standby_follows_a_primary_that_an_application_has_open() {
    let scratch = Scratch::with_rows(10);
    let owner = Database::open(scratch.path("db"), &Options::default()).unwrap();
    let insert = |id: i64| owner.connect().retrying(|it| it.insert("t", id)).unwrap();
    insert(10);
    scratch.run("backup db copy").ok();
    let mut sender = scratch.command("wal send db --follow").spawn().unwrap();
    let standby = scratch.command("standby copy").stdin(sender.stdout.take().unwrap()).spawn();
    let durable = |name| {
        LogSender::open(scratch.path(name), None).and_then(|mut it| it.send(&mut std::io::sink()))
    };
    for id in 11..14 {
        insert(id);
        wait_until(|| durable("copy").ok() == durable("db").ok());
    }
    sender.kill().unwrap();
    sender.wait().unwrap();
    Outcome::of(standby.unwrap()).ok();
    assert_eq!(scratch.count("copy t"), 14);
}

#[test]
fn a_standby_that_has_fallen_behind_is_told_so() {
    let scratch = Scratch::new();
    drop(Database::open(scratch.path("db"), &Options::default().log_segment_bytes(4096)).unwrap());
    scratch.feed("import db t -", numbered_rows(0..1)).ok();
    scratch.run("backup db copy").ok();
    scratch.feed("import db t - --retain-log 0", numbered_rows(1..1000)).ok();

    let [_, standby] = ship(&scratch, "");
    standby.fails(1, &["fallen behind", "new backup", "--retain-log"]);
    for outcome in ship(&scratch, "--from 100") {
        outcome.fails(1, &["fallen behind"]);
    }
    scratch.run("standby copy").fails(1, &["empty"]);
    scratch.feed("standby copy", [b'x'; 100]).fails(1, &["not a log stream"]);
    assert_eq!(scratch.count("copy t"), 1);
}

#[test]
fn a_cut_stream_is_a_failure_that_loses_nothing() {
    let scratch = Scratch::with_rows(10);
    scratch.run("backup db copy").ok();
    scratch.run("delete db t --where 'id < 5'").ok();
    let stream = scratch.command("wal send db").output().unwrap().stdout;
    scratch.feed("standby copy", &stream[..stream.len() - 3]).fails(1, &["was cut"]);
    scratch.feed("standby copy", &stream).ok();
    assert_eq!(scratch.count("copy t"), 5);
}

#[test]
fn a_position_past_the_end_of_the_log_is_refused() {
    let scratch = Scratch::with_rows(10);
    let end = LogSender::open(scratch.path("db"), None).unwrap().send(&mut Vec::new()).unwrap();
    scratch.run(&format!("wal send db --from {end}")).ok();
    for flags in ["", "--follow"] {
        let line = format!("wal send db --from {} {flags}", end + 1);
        scratch.run(&line).fails(1, &["past the end", &end.to_string()]);
    }
}

#[cfg(unix)]
#[test]
fn an_idle_sender_ends_when_its_reader_leaves() {
    use std::io::Read;
    let scratch = Scratch::with_rows(10);
    let mut stream = scratch.command("wal send db").output().unwrap().stdout;
    let mut sender = scratch.command("wal send db --follow").spawn().unwrap();
    sender.stdout.take().unwrap().read_exact(&mut stream).unwrap();
    wait_until(|| sender.try_wait().unwrap().is_some());
    assert!(sender.wait().unwrap().success());
}

#[test]
fn a_sender_in_another_process_holds_the_log_until_it_is_killed() {
    use std::io::Read;
    let scratch = Scratch::new();
    let owner = Database::open(scratch.path("db"), &Options::default().log_segment_bytes(64 << 10));
    let owner = owner.unwrap();
    let mut connection = owner.connect();
    connection.create_table(&Table::new("t").column("n", Type::Integer)).unwrap();
    let mut write = || connection.retrying(|it| it.insert_all("t", 0..100_000)).unwrap();
    // Far more than a pipe holds, so the sender stalls near the start.
    write();
    let mut sender = scratch.command("wal send db --follow").spawn().unwrap();
    sender.stdout.as_mut().unwrap().read_exact(&mut [0; 100]).unwrap();
    write();
    let oldest_after_checkpoint = || {
        owner.checkpoint().unwrap();
        LogSender::open(scratch.path("db"), None).unwrap().position()
    };
    assert!(oldest_after_checkpoint() < 500_000);
    sender.kill().unwrap();
    sender.wait().unwrap();
    assert!(oldest_after_checkpoint() > 1_000_000);
}

#[test]
fn a_backup_replaces_one_that_was_killed() {
    let scratch = Scratch::with_rows(10);
    scratch.run("backup db copy").ok();
    std::fs::rename(scratch.path("copy/control"), scratch.path("copy/control.unfinished")).unwrap();
    scratch.run("promote copy").fails(1, &["unfinished backup"]);
    scratch.run("backup db copy").ok();
    assert_eq!(scratch.count("copy t"), 10);
}
