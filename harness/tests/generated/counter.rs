//! Generated programs on a counter, whose `Add(2)` is wrong in the worlds where `adds` is `hasty`.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use latchwork_facade::mark;
use latchwork_harness::{Bug, Cast, Draw, Generator, Outcome, Play, Program, Setting, Suite};
use latchwork_harness::{actor_name, ensure, once_for};

use crate::audited::Counter;
use Op::{Abort, Add, Hang, Idle, Read};

const SETTINGS: &[Setting] = &[
    Setting::new("colour", &["white", "red", "green"]),
    Setting::new("adds", &["careful", "hasty"]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Op {
    Add(u32),
    Read,
    Idle,
    Abort,
    Hang,
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Add(amount) => write!(f, "adds {amount}"),
            other => write!(f, "{}s", format!("{other:?}").to_lowercase()),
        }
    }
}

fn perform(counter: &Counter, operation: Op, is_hasty: bool) {
    match operation {
        Add(2) if is_hasty => counter.add_in_two_steps(2),
        Add(amount) => counter.add(amount),
        Read => _ = counter.read(),
        Idle => mark!("idled"),
        Abort => std::process::abort(),
        Hang => loop {
            std::thread::park();
        },
    }
}

fn play(program: &Program<Op>) -> Play<Counter> {
    let is_hasty = program.world.get("adds") == "hasty";
    let mut play = Play::new(Counter::default());
    for (actor, operations) in program.actors.iter().cloned().enumerate() {
        play = play.actor(actor_name(actor), move |counter| {
            operations.iter().for_each(|&operation| perform(counter, operation, is_hasty));
            Ok(())
        });
    }
    play
}

fn set_up(program: &Program<Op>) -> Outcome<Cast> {
    let amount = |operation: &Op| if let Add(amount) = operation { *amount } else { 0 };
    let sum: u32 = program.actors.iter().flatten().map(amount).sum();
    play(program).check(move |counter| {
        ensure!(counter.read() == sum, "sum-matches", "it holds {}, not {sum}", counter.read());
        Ok(())
    })
}

fn operations() -> Vec<Op> {
    vec![Add(1), Add(2), Read, Idle, Abort, Hang]
}

pub(crate) fn generator() -> Generator<Op> {
    Generator::new(operations(), SETTINGS, set_up)
}

/// The three pairs of two scripts that are right in every world.
pub(crate) fn sound_pairs(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    draw.pairs(&[vec![Add(1)], vec![Read]], |_, _| true)
}

/// Sound programs, and then this one in a world where nothing is plain.
pub(crate) fn ending_with(
    actors: &'static [&'static [Op]],
) -> impl Fn(&mut Draw<Op>) -> Vec<Program<Op>> {
    move |draw| {
        assert!(std::env::var_os("NO_DRAWING").is_none(), "the programs were drawn");
        let world = draw.plain_world().with("colour", "green").with("adds", "hasty");
        let last = Program { world, actors: actors.iter().map(|it| it.to_vec()).collect() };
        [sound_pairs(draw), vec![last]].concat()
    }
}

/// Fails in the red world alone, and in any world if `once_for` checks it a second time.
fn checked_once(program: &Program<Op>) -> Outcome<Cast> {
    static CHECKS: AtomicU32 = AtomicU32::new(0);
    let is_red = program.world.get("colour") == "red";
    play(program).check(move |_| {
        once_for((), || {
            ensure!(!is_red, "not-red", "the world is red");
            ensure!(CHECKS.fetch_add(1, Relaxed) == 0, "checked-once", "it was checked again");
            Ok(())
        })
    })
}

fn casts_nobody_in_red(program: &Program<Op>) -> Outcome<Cast> {
    if program.world.get("colour") == "red" { Play::new(()).check(Ok) } else { set_up(program) }
}

fn readers_in(colours: [&'static str; 2]) -> impl Fn(&mut Draw<Op>) -> Vec<Program<Op>> {
    move |draw| {
        let program = |(colour, readers)| Program {
            world: draw.plain_world().with("colour", colour),
            actors: vec![vec![Read]; readers],
        };
        colours.into_iter().zip([2, 3]).map(program).collect()
    }
}

pub(crate) fn add(suite: &mut Suite) {
    let generator = generator();
    let lost = ending_with(&[&[Read, Add(1), Read], &[Idle, Read], &[Read, Add(2), Idle]]);
    let idlers = |draw: &mut Draw<Op>| draw.pairs(&[vec![Idle]], |_, _| true);
    let samples = |draw: &mut Draw<Op>| draw.samples(&[vec![Add(1)], vec![Read]], 5, 2..=3, 1..=3);
    let at_length = |adds| {
        move |draw: &mut Draw<Op>| {
            let actor = [vec![Read; 500], vec![Add(2)], vec![Read; 500]].concat();
            vec![Program { world: draw.plain_world().with("adds", adds), actors: vec![actor; 2] }]
        }
    };
    let once = Generator::new(operations(), SETTINGS, checked_once);
    let forgetful = Generator::new(operations(), SETTINGS, casts_nobody_in_red);
    let idles_last = generator.scenario("idles-last", "", ending_with(&[&[Idle]]));
    suite
        .scenario(generator.scenario("sound", "", sound_pairs).loom(1).dfs(1).pct(5).threads(2))
        .bug(Bug::new("unlocks-between", "").caught_by("sound", "sum-matches"))
        .scenario(generator.scenario("seeded", "", samples).dfs(1))
        .scenario(generator.scenario("loses", "", lost).loom(1).dfs(1).pct(50))
        .scenario(generator.scenario("long-and-careful", "", at_length("careful")).random(40))
        .scenario(generator.scenario("long-and-hasty", "", at_length("hasty")).random(40))
        .scenario(generator.one("pasted", &[("adds", "hasty")], &[&[Add(1)], &[Add(2)]]).dfs(1))
        .scenario(generator.scenario("aborts", "", ending_with(&[&[Read], &[Read, Abort]])).dfs(1))
        .scenario(generator.scenario("hangs", "", ending_with(&[&[Read], &[Hang]])).dfs(1))
        .scenario(generator.scenario("undeclared", "", ending_with(&[&[Add(3)]])).dfs(1))
        .scenario(generator.scenario("draws-nothing", "", |_| Vec::new()).dfs(1))
        .scenario(generator.scenario("shares-nothing", "", idlers).dfs(1))
        .scenario(generator.scenario("never-idles", "", sound_pairs).dfs(1).marks(&["idled"]))
        .scenario(idles_last.dfs(1).threads(2).marks(&["idled"]))
        .scenario(forgetful.scenario("casts-nobody", "", readers_in(["white", "red"])).dfs(1))
        .scenario(once.scenario("one-world", "", readers_in(["white", "white"])).dfs(1))
        .scenario(once.scenario("two-worlds", "", readers_in(["white", "red"])).dfs(1));
}
