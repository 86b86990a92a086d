//! Scenarios whose programs are generated from a list of operations, and judged by one model.
//!
//! A written scenario tests a race that somebody has thought of. These combine every public call
//! and maintenance step, to find the others. `docs/generated.md` is the user's guide.
//!
//! # Words
//!
//! - An *operation* is one call with its arguments, such as "insert row 60".
//! - A *script* is a short sequence of operations that belong together, such as a transaction. A
//!   *family* is a set of scripts that do the same thing with different arguments.
//! - A *world* is a value for each setting, such as the kinds of index and the size of the pool.
//! - A *program* is a world, and a list of operations for each actor. An *execution* is one run of
//!   a program, under one schedule and one choice of faults.
//! - A *race* is a short program, usually of two actors, whose schedules are searched.
//! - A *history* is a long random program, which is run once.
//! - The *set-up* and the *final check* run before and after the actors, on one thread and outside
//!   the checker's schedule.
//! - A *solo* is the part of the set-up in which only the first actor is connected, so that it can
//!   restart a machine or fail over.
//!
//! # One execution
//!
//! 1. `stage` copies the world's database and opens it. It runs the solo, and then each actor's
//!    operations up to its `Op::Ready`.
//! 2. The actors run the rest concurrently, each through its own `Client`. The journal records when
//!    each call began, when it returned, and what it answered.
//! 3. An error fails the execution at once, unless the world, a disk fault or another actor
//!    explains it.
//! 4. The final check asks the model for an order of the recorded calls that explains every answer.
//!    It then looks for latent damage, by writing, vacuuming, recovering and replaying.
//!
//! For example, take this program:
//!
//! ```text
//! A: Get(50), Ready, Note(NOTES)
//! B: Delete(50)
//! ```
//!
//! A begins a serializable transaction and reads row 50 in the set-up. Its insert into the other
//! table then races B's delete, and each commits as its operations end. If B commits first, the
//! model accepts a conflict for A, but not a commit: run alone at that moment, A would have found
//! no row 50.
//!
//! # Modules
//!
//! | Module | Subject |
//! |---|---|
//! | `operations` | What a program can do |
//! | `scripts` | The families of scripts that races are made from |
//! | `programs` | How families are paired, and races drawn from the pairs |
//! | `queries` | The programs whose queries have a choice of indexes, or many rows |
//! | `applications` | The programs with savepoints, claims, generated ids, orders and changes to columns |
//! | `histories` | How long random programs are drawn |
//! | `world` | The settings, and the database that a program starts from |
//! | `model` | What must hold |
//! | `stage` | The set-up, and the state that the actors share |
//! | `client`, `transaction`, `statements`, `tasks`, `restarts`, `shortages` | How operations are run |
//! | `journal`, `contention` | What is recorded, in order to judge answers and errors |
//! | `aftermath`, `dump`, `leaks`, `panics`, `playback` | The final check |
//! | `bugs` | The seeded bugs that only generated programs catch |
//! | `pasted` | Programs that have failed, kept as they were printed |
//! | `tree`, `hash`, `pages` | Separate generators for each index, and for the pool and the log |

mod aftermath;
mod applications;
mod bugs;
mod client;
mod contention;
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
mod queries;
mod restarts;
mod scripts;
mod shortages;
mod stage;
mod statements;
mod tasks;
mod transaction;
mod tree;
mod world;

use latchwork_harness::{Fault, Generator, Limit, Program, Scenario, Suite};

use histories::{Theme, history};
use operations::Op;
use programs::{
    Pairing, each_alone, merged, pairs_across, pairs_among, races, races_to_search, writing_scripts,
};
use scripts::{definitions, maintenance, reads, transactions, writes};
use stage::ExploredFaults;

/// Returns a generator of programs on a whole database. `explored_faults` says which disk faults
/// the crash checker explores in them.
fn generator(explored_faults: ExploredFaults) -> Generator<Op> {
    let set_up = move |program: &Program<Op>| stage::set_up(program, explored_faults);
    Generator::new(operations::all(), world::SETTINGS, set_up)
}

/// A scenario of races: its name, its description, and a function that lists the pairs of families
/// to race.
type RaceScenario = (&'static str, &'static str, fn() -> Vec<Pairing>);

#[rustfmt::skip]
const RACES: &[RaceScenario] = &[
    ("generated/writes", "Two writes",
        || pairs_among(&writes())),
    ("generated/writes-vs-reads", "A write and a read",
        || pairs_across(&writes(), &reads())),
    ("generated/transactions", "A transaction of any kind, and another or a read",
        || [pairs_among(&transactions()), pairs_across(&transactions(), &reads())].concat()),
    ("generated/transactions-vs-writes", "A transaction of any kind, and a write",
        || pairs_across(&transactions(), &merged(writes(), 2))),
    ("generated/old-snapshots", "A write to a key that is newer than its snapshot, as that key's row moves",
        || vec![vec![scripts::old_snapshot_writers(), scripts::row_movers()]; 16]),
    ("generated/migrations", "Rows and then definitions change, beside a reader of both",
        || vec![vec![scripts::migrations(), scripts::migration_readers()]; 6]),
    ("generated/definitions", "A change of definition, and another or a read",
        || [pairs_among(&merged(definitions(), 2)), pairs_across(&definitions(), &merged(reads(), 3))].concat()),
    ("generated/definitions-vs-writes", "A change of definition, and a write",
        || pairs_across(&definitions(), &merged([writes(), transactions()].concat(), 3))),
    ("generated/maintenance", "A step of maintenance, and another or a read",
        || [pairs_among(&maintenance()), pairs_across(&maintenance(), &reads())].concat()),
    ("generated/maintenance-vs-writes", "A step of maintenance, and a write",
        || pairs_across(&maintenance(), &merged(writes(), 3))),
    ("generated/maintenance-vs-transactions", "A step of maintenance, and a transaction of any kind",
        || pairs_across(&maintenance(), &transactions())),
    ("generated/maintenance-vs-definitions", "A step of maintenance, and a change of definition",
        || pairs_across(&maintenance(), &definitions())),
    ("generated/replay-vs-reads", "A standby replays each kind of work, and is read",
        || pairs_across(&[merged(scripts::replays(), 2), vec![scripts::prunings(); 6]].concat(), &scripts::standby_reads())),
    ("generated/applications", "A claim, a savepoint, an exchange of keys or an index-only query, and a rival",
        applications::pairings),
];

/// The scenarios of histories. Each has a name, a description, a theme, and the number of histories
/// to draw.
#[rustfmt::skip]
const HISTORIES: &[(&str, &str, Theme, usize)] = &[
    ("generated/histories-of-rows", "Writers, readers and vacuum, at length", Theme::Rows, 240),
    ("generated/histories-of-contention", "Writers want the same two or three rows", Theme::Contention, 700),
    ("generated/histories-of-definitions", "Definitions change beside other work, at length", Theme::Definitions, 240),
    ("generated/histories-of-the-log", "Checkpoints, syncs and backups beside writers, at length", Theme::Log, 300),
    ("generated/histories-of-a-standby", "A standby follows and is read, at length", Theme::Standby, 300),
    ("generated/histories-of-faults", "Disks fail and machines restart, again and again", Theme::Faults, 240),
    ("generated/histories-of-a-full-disk", "Space and descriptors run out, machines restart, and room is made", Theme::Shortages, 120),
    ("generated/histories-of-interruptions", "Writers meet a split or a deletion that a crash left half done", Theme::Interruptions, 200),
    ("generated/histories-of-applications", "Savepoints, claims, generated ids, orders and changes to columns, at length", Theme::Applications, 300),
    ("generated/histories-with-threads", "The background threads work beside a writer and a failing disk", Theme::Threads, 200),
];

/// Adds every generated scenario to the suite, with the seeded bugs that only they catch.
pub(crate) fn add(suite: &mut Suite) {
    let mut add = |scenario: Scenario| _ = suite.scenario(scenario.accepts(Limit::ManyTimeouts));
    let sound = generator(ExploredFaults::None);
    for &(name, about, theme, count) in HISTORIES {
        let histories = move |draw: &mut _| (0..count).map(|_| history(draw, theme)).collect();
        add(sound.scenario(name, about, histories).random(1).marks(theme.marks()));
    }
    for &(name, about, pairings) in RACES {
        add(sound.scenario(name, about, move |draw| races_to_search(draw, &pairings())).dfs(1));
    }
    let about = "Each way of reading, and each change that commits before the reader does";
    add(sound.scenario("generated/stale-reads", about, programs::stale_reads).pct(1));
    let about = "A query estimates its indexes and fetches a batch, as their pages change";
    add(sound
        .scenario("generated/queries-vs-changes", about, queries::beside_changes)
        .random(8)
        .marks(queries::MARKS));
    let about = "A query scans the table beside its index, as a row comes to pass or to fail";
    add(sound
        .scenario("generated/side-scan-vs-writes", about, queries::side_scan_races)
        .dfs(1)
        .marks(&["row found beside the index"]));
    let about = "A query skips an index or an element, and a change commits before it does";
    add(sound
        .scenario("generated/stale-queries", about, queries::stale_reads)
        .pct(1)
        .marks(queries::MARKS));
    let about =
        "An ordered, index-only or rolled-back read, and a change that commits before the reader";
    add(sound
        .scenario("generated/stale-application-reads", about, applications::stale_reads)
        .pct(1));
    let about =
        "A transaction reads from an index alone and then writes, as a row leaves that range";
    add(sound
        .scenario("generated/index-only-vs-writes", about, applications::index_only_races)
        .dfs(1)
        .marks(&["row read from its entry"]));
    let about = "The background threads start, run their loops, and are stopped with work due";
    add(sound
        .scenario("generated/background-threads", about, programs::closes_with_work_due)
        .random(12));

    let stops = generator(ExploredFaults::OnPrimary(&[Fault::Stop]));
    let about = "The process or the power stops at a disk operation of each script";
    let each_script = |draw: &mut _| each_alone(draw, &writing_scripts());
    add(stops.scenario("generated/crashes", about, each_script).crash_sampled(0, 100));
    let about = "The process or the power stops as a write races maintenance or another write";
    let pairings =
        || [pairs_across(&writes(), &maintenance()), pairs_among(&merged(writes(), 2))].concat();
    let writers = move |draw: &mut _| races(draw, &pairings(), 1);
    add(stops.scenario("generated/crashes-in-races", about, writers).crash_sampled(1, 40));
    let errors = generator(ExploredFaults::OnPrimary(&Fault::ALL[1..]));
    let about = "The disk fails in any way, at an operation of each script";
    add(errors.scenario("generated/disk-errors", about, each_script).crash_sampled(0, 100));
    let about = "The disk fails in any way, as a transaction meets another's change";
    add(errors
        .scenario("generated/disk-errors-in-races", about, programs::races_for_disk_errors)
        .crash_sampled(1, 100));
    let about = "The disk fails or stops, as a statement estimates its indexes or fetches a batch";
    add(generator(ExploredFaults::OnPrimary(Fault::ALL))
        .scenario("generated/faults-in-queries", about, queries::faults)
        .crash_sampled(0, 20)
        .marks(queries::MARKS));
    let about =
        "The disk fails or stops, in a savepoint, a claim, a generated id or a change of columns";
    add(generator(ExploredFaults::OnPrimary(Fault::ALL))
        .scenario("generated/faults-in-applications", about, applications::faults)
        .crash_sampled(0, 60));
    let on_standby = generator(ExploredFaults::OnStandby(&[Fault::Stop]));
    let about = "A standby stops at a disk operation of a replay or a promotion";
    let replays = |draw: &mut _| {
        let mut programs =
            races(draw, &pairs_across(&scripts::uncommitted_writers(), &[scripts::promotion()]), 2);
        programs.extend(each_alone(draw, &scripts::replays().concat()));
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
