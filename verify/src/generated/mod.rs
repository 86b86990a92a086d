//! The scenarios whose programs are generated.
//!
//! | Module | Says |
//! |---|---|
//! | `operations` | What a program can do |
//! | `scripts` | Which operations belong together |
//! | `programs` | Which scripts meet in each scenario |
//! | `histories` | How long random programs are drawn |
//! | `world` | What it starts from |
//! | `model` | What must hold |
//! | `stage`, `client`, `transaction`, `statements`, `tasks`, `restarts`, `rivals`, `journal` | How it is run and recorded |
//! | `aftermath`, `dump`, `leaks`, `panics`, `playback` | How each execution ends |
//! | `pasted` | Programs that have failed, kept as they were printed |
//! | `tree`, `hash`, `pages` | The same for each index by itself, and for the pool and the log |

mod aftermath;
mod bugs;
mod client;
mod dump;
mod hash;
mod histories;
mod journal;
mod leaks;
mod model;
mod operations;
mod pages;
mod panics;
mod pasted;
mod playback;
mod programs;
mod restarts;
mod rivals;
mod scripts;
mod stage;
mod statements;
mod tasks;
mod transaction;
mod tree;
mod world;

use latchwork_harness::{Fault, Generator, Limit, Program, Scenario, Suite};

use histories::{Theme, history};
use operations::Op;
use programs::{Meeting, across, alone, among, merged, races, searches, writing_scripts};
use scripts::{definitions, maintenance, reads, transactions, writes};
use stage::Trouble;

fn generator(trouble: Trouble) -> Generator<Op> {
    let set_up = move |program: &Program<Op>| stage::set_up(program, trouble);
    Generator::new(operations::all(), world::SETTINGS, set_up)
}

/// Each scenario of races: its name, what it is about, and who meets whom.
type Races = (&'static str, &'static str, fn() -> Vec<Meeting>);

#[rustfmt::skip]
const RACES: &[Races] = &[
    ("generated/writes", "Two writes",
        || among(&writes())),
    ("generated/writes-vs-reads", "A write and a read",
        || across(&writes(), &reads())),
    ("generated/transactions", "A transaction of any kind, and another or a read",
        || [among(&transactions()), across(&transactions(), &reads())].concat()),
    ("generated/transactions-vs-writes", "A transaction of any kind, and a write",
        || across(&transactions(), &merged(writes(), 2))),
    ("generated/old-snapshots", "A write to a key that is newer than its snapshot, as that key's row moves",
        || vec![vec![scripts::latecomers(), scripts::movers()]; 16]),
    ("generated/migrations", "Rows and then definitions change, beside a reader of both",
        || vec![vec![scripts::migrations(), scripts::surveys()]; 6]),
    ("generated/definitions", "A change of definition, and another or a read",
        || [among(&merged(definitions(), 2)), across(&definitions(), &merged(reads(), 3))].concat()),
    ("generated/definitions-vs-writes", "A change of definition, and a write",
        || across(&definitions(), &merged([writes(), transactions()].concat(), 3))),
    ("generated/maintenance", "A step of maintenance, and another or a read",
        || [among(&maintenance()), across(&maintenance(), &reads())].concat()),
    ("generated/maintenance-vs-writes", "A step of maintenance, and a write",
        || across(&maintenance(), &merged(writes(), 3))),
    ("generated/maintenance-vs-transactions", "A step of maintenance, and a transaction of any kind",
        || across(&maintenance(), &transactions())),
    ("generated/maintenance-vs-definitions", "A step of maintenance, and a change of definition",
        || across(&maintenance(), &definitions())),
    ("generated/replay-vs-reads", "A standby replays each kind of work, and is read",
        || across(&merged(scripts::replays(), 2), &scripts::standby_reads())),
];

/// Each scenario of histories: its name, what it is about, its theme, and how many it draws.
#[rustfmt::skip]
const HISTORIES: &[(&str, &str, Theme, usize)] = &[
    ("generated/histories-of-rows", "Writers, readers and vacuum, at length", Theme::Rows, 240),
    ("generated/histories-of-contention", "Writers want the same two or three rows", Theme::Contention, 700),
    ("generated/histories-of-definitions", "Definitions change beside other work, at length", Theme::Definitions, 240),
    ("generated/histories-of-the-log", "Checkpoints, syncs and backups beside writers, at length", Theme::Log, 300),
    ("generated/histories-of-a-standby", "A standby follows and is read, at length", Theme::Standby, 300),
    ("generated/histories-of-faults", "Disks fail and machines restart, again and again", Theme::Faults, 240),
    ("generated/histories-of-interruptions", "Writers meet a split or a deletion that a crash left half done", Theme::Interruptions, 200),
    ("generated/histories-with-threads", "The background threads work beside a writer and a failing disk", Theme::Threads, 200),
];

pub(crate) fn add(suite: &mut Suite) {
    let mut add = |scenario: Scenario| _ = suite.scenario(scenario.accepts(Limit::ManyTimeouts));
    let sound = generator(Trouble::None);
    for &(name, about, theme, count) in HISTORIES {
        let histories = move |draw: &mut _| (0..count).map(|_| history(draw, theme)).collect();
        add(sound.scenario(name, about, histories).random(1).marks(theme.marks()));
    }
    for &(name, about, meetings) in RACES {
        add(sound.scenario(name, about, move |draw| searches(draw, &meetings())).dfs(1));
    }
    let about = "Each way of reading, and each change that commits before the reader does";
    add(sound.scenario("generated/stale-reads", about, programs::stale_reads).pct(1));
    let about = "The background threads start, run their loops, and are stopped with work due";
    add(sound.scenario("generated/background-threads", about, programs::closings).random(12));

    let stops = generator(Trouble::OnPrimary(&[Fault::Stop]));
    let about = "The process or the power stops at a disk operation of each script";
    let each_script = |draw: &mut _| alone(draw, &writing_scripts());
    add(stops.scenario("generated/crashes", about, each_script).crash_sampled(0, 100));
    let about = "The process or the power stops as a write races maintenance or another write";
    let meetings = || [across(&writes(), &maintenance()), among(&merged(writes(), 2))].concat();
    let writers = move |draw: &mut _| races(draw, &meetings(), 1);
    add(stops.scenario("generated/crashes-in-races", about, writers).crash_sampled(1, 40));
    let errors = generator(Trouble::OnPrimary(&Fault::ALL[1..]));
    let about = "The disk fails in any way, at an operation of each script";
    add(errors.scenario("generated/disk-errors", about, each_script).crash_sampled(0, 100));
    let about = "The disk fails in any way, as a transaction meets another's change";
    add(errors
        .scenario("generated/disk-errors-in-races", about, programs::meeting_faults)
        .crash_sampled(1, 100));
    let on_standby = generator(Trouble::OnStandby(&[Fault::Stop]));
    let about = "A standby stops at a disk operation of a replay or a promotion";
    let replays = |draw: &mut _| {
        let mut programs = races(draw, &across(&scripts::holders(), &[scripts::promotion()]), 2);
        programs.extend(alone(draw, &scripts::replays().concat()));
        programs
    };
    add(on_standby
        .scenario("generated/standby-crashes", about, replays)
        .crash_sampled(0, 60)
        .marks(&["still a standby", "promoted"]));
    for scenario in pasted::scenarios() {
        add(scenario.about("A program that once failed, as it was printed"));
    }
    add(pages::scenario());
    add(hash::scenario());
    tree::scenarios().into_iter().for_each(add);
    bugs::add(suite);
}
