//! Runs `latchwork-loom-audit` on this very program, whose ignored tests stand for a crate's own.

#[path = "../fixture/mailbox.rs"]
mod mailbox;

use std::fs;
use std::process::Command;
use std::rc::Rc;

use latchwork_loom as loom;

#[test]
#[ignore = "the other tests audit it"]
fn a_letter_arrives() {
    loom::model(|| {
        let mailbox = Rc::new(mailbox::Mailbox::default());
        let theirs = Rc::clone(&mailbox);
        loom::thread::spawn(move || theirs.put(7));
        assert!(matches!(mailbox.take(), None | Some(7)));
    });
}

/// An audit runs it twice as it is, and then with its first weakening.
#[test]
#[ignore = "the other tests audit it"]
fn fails_on_its_third_run() {
    let runs = fs::read_to_string("runs").unwrap_or_default() + ".";
    fs::write("runs", &runs).unwrap();
    assert_ne!(runs.len(), 3);
    a_letter_arrives();
}

#[test]
#[ignore = "the other tests audit it"]
#[should_panic(expected = "not this")]
fn fails_as_it_is() {
    loom::model(|| panic!("on purpose"));
}

/// Audits the ignored test of this name, in a package with one call that no test reaches. Returns
/// the status, and all that was printed or written as JSON.
fn audit(flags: &[&str], test: &str) -> (i32, String) {
    let package = tempfile::tempdir().unwrap();
    fs::create_dir(package.path().join("src")).unwrap();
    fs::write(
        package.path().join("src/lib.rs"),
        "fn close(it: &Flag) {\n    it.store(true, Release);\n}\n",
    )
    .unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_latchwork-loom-audit"))
        .args(["--json", "report.json"])
        .args(flags)
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", test])
        .current_dir(package.path())
        .output()
        .unwrap();
    let json = fs::read(package.path().join("report.json")).unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr, json].concat()).unwrap(),
    )
}

#[test]
fn each_ordering_is_reported_by_its_line() {
    let (status, output) = audit(&[], "a_letter_arrives");
    for row in [
        "loom/audit/fixture/mailbox.rs:17:9: fence Release removed: not missed",
        "mailbox.rs:18:22: store SeqCst to Release: not missed",
        "mailbox.rs:22:37: update AcqRel to Acquire: not missed",
        "mailbox.rs:22:37: update AcqRel to Release: needed by a_letter_arrives",
        "mailbox.rs:22:37: load Acquire to Relaxed: not missed",
        "src/lib.rs:2:8: no test reaches it\n    it.store(true, Release);",
        "1 needed, 4 not missed, 0 undecided, 1 not reached",
        "\"fate\": \"not-reached\"",
    ] {
        assert!(output.contains(row), "no {row:?} in:\n{output}");
    }
    assert_eq!(status, 1);
}

#[test]
fn a_weakening_that_runs_out_of_time_is_undecided() {
    let (status, output) =
        audit(&["--only", "mailbox.rs:18", "--time-limit", "0"], "a_letter_arrives");
    assert!(
        status == 1 && output.contains("0 needed, 0 not missed, 1 undecided, 0 not reached"),
        "{output}"
    );
}

#[test]
fn a_failure_that_does_not_come_again_is_not_put_down_to_the_weakening() {
    let (_, output) = audit(&["--only", "mailbox.rs:18"], "fails_on_its_third_run");
    assert!(output.contains("0 needed, 1 not missed"), "{output}");
}

#[test]
fn what_cannot_be_audited_is_an_error_that_names_the_cause() {
    for (flags, test, cause) in [
        (&[][..], "fails_as_it_is", "must pass with nothing weakened"),
        (&[], "no_such_test", "no test called `loom::model`"),
        (&["--only", "nowhere.rs"], "a_letter_arrives", "\"nowhere.rs\""),
    ] {
        let (status, output) = audit(flags, test);
        assert!(status == 2 && output.contains(cause), "{output}");
    }
}
