//! Readers beside each other, beside an owner, and after a crash, and the users who share a database.

use latchwork::{Database, Error, Options, Query};

use crate::Scratch;

const READERS: [&str; 5] = ["query db t", "stats db", "check db", "page db t 1", "wal dump db"];

#[test]
fn readers_share_a_closed_database_and_write_nothing() {
    let scratch = Scratch::with_rows(100);
    let before = scratch.files("db");
    let reader = Database::open_read_only(scratch.path("db"), &Options::default()).unwrap();
    for line in READERS {
        scratch.run(line).ok();
    }
    scratch.run("vacuum db").fails(1, &["in use"]);
    let mut connection = reader.connect();
    assert!(matches!(connection.begin().unwrap().insert("t", 1), Err(Error::ReadOnly)));
    assert!(matches!(connection.vacuum(), Err(Error::ReadOnly)));
    drop(connection);
    reader.close().unwrap();
    assert!(scratch.files("db") == before);
}

#[test]
fn a_command_that_cannot_run_beside_an_owner_says_so() {
    let scratch = Scratch::with_rows(1);
    let _owner = Database::open(scratch.path("db"), &Options::default()).unwrap();
    for line in ["query db t", "check db", "page db t 1", "delete db t --where true"] {
        scratch.run(line).fails(1, &["in use by another process"]);
    }
    scratch.run("wal dump db").ok();
}

#[test]
fn a_crashed_database_is_read_in_memory_or_recovered() {
    let scratch = Scratch::new();
    scratch.feed("import live t -", crate::numbered_rows(0..1)).ok();
    let owner = Database::open(scratch.path("live"), &Options::default()).unwrap();
    let mut connection = owner.connect();
    connection.retrying(|it| (1..20_000).try_for_each(|id| it.insert("t", (id, "x")))).unwrap();
    let mut unfinished = connection.begin().unwrap();
    unfinished.insert("t", -1).unwrap();
    owner.sync().unwrap();
    std::fs::create_dir(scratch.path("db")).unwrap();
    for (path, bytes) in scratch.files("live") {
        std::fs::write(scratch.path("db").join(path.file_name().unwrap()), bytes).unwrap();
    }

    let crashed = scratch.files("db");
    let small = Options::default().pool_bytes(16 * 8192);
    let mut reader = Database::open_read_only(scratch.path("db"), &small).unwrap().connect();
    assert_eq!(reader.begin().unwrap().count(&Query::new("t")).unwrap(), 20_000);
    for line in READERS {
        scratch.run(line).ok();
    }
    assert!(scratch.files("db") == crashed);

    drop(reader);
    assert_eq!(scratch.count("db t"), 20_000);
    assert!(!latchwork::Inspector::open(scratch.path("db")).unwrap().is_left_open());
}

#[test]
fn another_program_s_file_named_lock_is_not_taken_over() {
    let scratch = Scratch::with_rows(1);
    std::fs::create_dir(scratch.path("theirs")).unwrap();
    std::fs::write(scratch.path("theirs/lock"), "1234").unwrap();
    scratch.run("backup db theirs").fails(1, &["holds other files"]);
}

#[cfg(unix)]
mod users {
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::CommandExt;

    use crate::{Outcome, Scratch};

    const ALICE: u32 = 60_001;
    const BOB: u32 = 60_002;

    /// Every user can enter it, and run the command as `./lw`. `None` unless we are root.
    fn open_scratch() -> Option<Scratch> {
        let scratch = Scratch::new();
        if scratch.path("").metadata().unwrap().uid() != 0 {
            // Written directly, since the test harness would hide what `eprintln` says.
            let notice = b"skipped: a test of several users needs root\n";
            std::io::Write::write_all(&mut std::io::stderr(), notice).unwrap();
            return None;
        }
        let script =
            r#"cp "$LW" lw; printf 'id\n1\n' > rows.csv; chmod 755 lw rows.csv; chmod 777 ."#;
        run_as(&scratch, 0, script).ok();
        Some(scratch)
    }

    fn run_as(scratch: &Scratch, user: u32, script: &str) -> Outcome {
        Outcome::of(
            scratch.shell(&format!("set -e; {script}")).uid(user).gid(user).spawn().unwrap(),
        )
    }

    #[test]
    fn the_umask_limits_only_a_new_database_that_is_not_shared() {
        let scratch = Scratch::new();
        for (name, set_up, directory_mode, file_mode) in [
            ("a", "umask 077", 0o700, 0o600),
            ("b", "umask 022", 0o755, 0o644),
            ("c", "umask 077; mkdir -m 755 c", 0o755, 0o600),
            ("d", "umask 077; mkdir -m 770 d", 0o770, 0o660),
            ("e", "umask 000; mkdir -m 700 e", 0o700, 0o600),
        ] {
            let script = format!(
                r#"set -e; {set_up}; printf 'id\n1\n' | "$LW" import {name} t -
                for mask in 000 077; do
                    umask $mask; "$LW" index {name} t by_$mask --on id; "$LW" backup {name} {name}$mask
                done"#
            );
            Outcome::of(scratch.shell(&script).spawn().unwrap()).ok();
            for directory in ["", "000", "077"].map(|mask| format!("{name}{mask}")) {
                let mode = |path: &std::path::Path| path.metadata().unwrap().mode() & 0o777;
                assert_eq!(mode(&scratch.path(&directory)), directory_mode, "{directory}");
                for path in scratch.files(&directory).keys() {
                    assert_eq!(mode(path), file_mode, "{path:?}");
                }
            }
        }
    }

    #[test]
    fn what_root_writes_recovers_or_copies_stays_its_owner_s() {
        let Some(scratch) = open_scratch() else { return };
        run_as(&scratch, ALICE, "umask 077; ./lw import db t rows.csv").ok();
        let owner = latchwork::Database::open(scratch.path("db"), &Default::default()).unwrap();
        run_as(&scratch, ALICE, "cp -Rp db crashed").ok();
        drop(owner);
        let as_root = "./lw import db u rows.csv; ./lw query crashed t; ./lw backup db new/copy";
        run_as(&scratch, 0, as_root).ok();
        run_as(&scratch, ALICE, "mkdir empty").ok();
        run_as(&scratch, 0, "./lw import empty t rows.csv").ok();
        run_as(&scratch, ALICE, "./lw promote new/copy").ok();
        for name in ["db", "crashed", "new/copy", "empty"] {
            for path in scratch.files(name).keys() {
                let metadata = path.metadata().unwrap();
                assert_eq!([metadata.uid(), metadata.gid()], [ALICE; 2], "{path:?}");
            }
            run_as(&scratch, ALICE, &format!("./lw import {name} t rows.csv")).ok();
        }
    }

    #[test]
    fn root_follows_no_link_in_another_user_s_database() {
        let Some(scratch) = open_scratch() else { return };
        run_as(&scratch, ALICE, "./lw import db t rows.csv").ok();
        run_as(&scratch, 0, "umask 077; printf secret > private").ok();
        for (plant, name, command) in [
            ("ln -sf ../private", "control.next", "import db t rows.csv"),
            ("ln -sf ../absent", "durable", "import db t rows.csv"),
            ("ln -sf ../absent", "lock", "import db t rows.csv"),
            ("ln -f private", "control.next", "import db t rows.csv"),
            ("ln -s ../private", "data-99", "backup db copy"),
            ("mkfifo", "data-99", "backup db copy"),
        ] {
            run_as(&scratch, 0, &format!("{plant} db/{name}; ./lw {command}"))
                .fails(1, &[name, "another user"]);
            std::fs::remove_file(scratch.path("db").join(name)).unwrap();
            assert_eq!(std::fs::read(scratch.path("private")).unwrap(), b"secret");
            assert!(!scratch.path("absent").exists() && !scratch.path("copy").exists());
        }
    }

    #[test]
    fn a_guest_leaves_nothing_in_the_owner_s_way_and_takes_no_rights_to_another_group() {
        let Some(scratch) = open_scratch() else { return };
        let set_up = "mkdir -m 777 db; umask 022; ./lw import db t rows.csv; rm db/lock";
        run_as(&scratch, ALICE, set_up).ok();
        run_as(&scratch, BOB, "./lw import db t rows.csv").fails(1, &["denied"]);
        assert!(!scratch.path("db/lock").exists());

        run_as(&scratch, ALICE, "chmod 775 db; chmod 664 db/*").ok();
        run_as(&scratch, BOB, "./lw backup db copy").ok();
        let modes = ["copy", "copy/data-2"].map(|it| scratch.path(it).metadata().unwrap().mode());
        assert_eq!(modes.map(|mode| mode & 0o777), [0o755, 0o644]);
    }

    #[test]
    fn a_parent_that_cannot_be_read_locks_nobody_out() {
        let Some(scratch) = open_scratch() else { return };
        run_as(&scratch, 0, "mkdir -m 733 blind").ok();
        let script = "./lw import blind/a/db t rows.csv; ./lw import blind/a/db t rows.csv
            ./lw backup blind/a/db blind/copy; ./lw promote blind/copy";
        run_as(&scratch, ALICE, script).ok();
        assert_eq!(scratch.count("blind/copy t"), 2);
    }
}

#[test]
fn stats_shows_a_transaction_that_the_owner_has_forgotten() {
    let scratch = Scratch::with_rows(10);
    let oldest = || scratch.json("stats db --snapshot --json")["oldest_snapshot"].clone();
    let owner = Database::open(scratch.path("db"), &Options::default()).unwrap();
    let mut connection = owner.connect();
    let forgotten = connection.begin().unwrap();
    owner.connect().retrying(|it| it.delete_where(&latchwork::Query::new("t"))).unwrap();
    crate::wait_until(|| oldest()["held_versions"] == 10);
    assert!(oldest()["age_seconds"].as_f64().unwrap() >= 1.0);
    let beside_owner = scratch.run("stats db");
    crate::assert_has(&beside_owner.out, &["oldest snapshot", "age", "10 row versions"]);
    beside_owner.fails(1, &["in use by another process"]);

    let report = std::fs::read(scratch.path("db/snapshot")).unwrap();
    drop(forgotten);
    crate::wait_until(|| oldest().is_null());
    drop((connection, owner));
    // As a crash would leave it.
    std::fs::write(scratch.path("db/snapshot"), report).unwrap();
    assert!(oldest().is_null());
    scratch.run("vacuum db").ok();
    assert!(!scratch.path("db/snapshot").exists());
}
