//! Results to paste into a mailing list: ASCII, in 72 columns, and complete without the checkout.

use std::collections::BTreeSet;

use latchwork_facade::model::rules as house;

use super::timeline::{Page, Steps, timeline};
use super::{printable, text, wrapped};
use crate::run::suite::Suite;
use crate::types::checkout;
use crate::types::job::Checker;
use crate::types::names::counted;
use crate::types::result::{JobResult, Verdict};
use crate::types::rules::{DATA_RACE, DEADLOCK};

const PAGE: Page = Page { columns: 72, clean: ascii };

fn ascii(text: &str) -> String {
    let escaped =
        |c: char| if c.is_ascii() { c.to_string() } else { c.escape_unicode().to_string() };
    printable(text).chars().map(escaped).collect()
}

fn list(title: &str, items: impl IntoIterator<Item = String>) -> String {
    let item = |text: String| {
        format!("\n- {}", wrapped(&ascii(&text), PAGE.columns - 2, "").replace('\n', "\n  "))
    };
    format!("{title}:{}", items.into_iter().map(item).collect::<String>())
}

/// Lines that a shell joins. A word that is too long for one is cut, and goes on with no indent.
fn shell_command(command: &str) -> String {
    const ROOM: usize = PAGE.columns - " \\".len();
    let mut lines = vec![String::from(" ")];
    for word in ascii(command).split(' ') {
        for (index, part) in word.split_inclusive(',').enumerate() {
            let space = if index == 0 { " " } else { "" };
            for (index, piece) in part.as_bytes().chunks(ROOM - 4).enumerate() {
                let space = if index == 0 { space } else { "" };
                let line = lines.last_mut().expect("there is a first");
                let piece = String::from_utf8_lossy(piece);
                if line.len() + space.len() + piece.len() <= ROOM {
                    *line += &format!("{space}{piece}");
                } else {
                    *line += &format!("{space}\\");
                    lines.push(format!("{}{piece}", space.repeat(4)));
                }
            }
        }
    }
    lines.join("\n")
}

/// Lines that break after commas, and not at the spaces in a string literal.
fn rust_call(call: &str) -> String {
    const NO_BREAK: &str = "\u{a0}";
    let glued = Vec::from_iter(ascii(call).split(", ").map(|part| part.replace(' ', NO_BREAK)));
    wrapped(&format!("  {}", glued.join(", ")), PAGE.columns, "    ").replace(NO_BREAK, " ")
}

/// What was explored.
pub(super) fn coverage(result: &JobResult) -> String {
    let executions = counted(result.executions, "execution");
    let outcome = match result.verdict {
        Verdict::Exhaustive => format!("No rule was broken in any schedule ({executions})."),
        Verdict::Bounded => {
            format!("No rule was broken in any schedule within the bound ({executions}).")
        }
        Verdict::Sampled => format!("No rule was broken in {executions}. A sample is no proof."),
        Verdict::Failed | Verdict::Caught | Verdict::Missed | Verdict::Incomplete => {
            format!("The search ended after {executions}.")
        }
    };
    format!("{outcome} Bound: {}.", result.bound_in_words())
}

/// The rules that a seeded bug shows this scenario to check, and those that every one does.
pub(super) fn rules_checked(result: &JobResult, suite: &Suite) -> Vec<String> {
    let own: BTreeSet<_> =
        suite.bugs.iter().filter_map(|bug| bug.rule_in(&result.scenario)).collect();
    let scheduled =
        if result.checker == Checker::Threads { &[][..] } else { &[DEADLOCK, DATA_RACE] };
    let general = scheduled.iter().chain(&house::ALL).filter(|rule| !own.contains(*rule));
    let rules = own
        .iter()
        .chain(general)
        .filter(|&&rule| !result.about.allowed_rules.iter().any(|it| it == rule));
    let stated = rules.map(|rule| format!("{rule}: {}", suite.sentence_for(rule)));
    stated.chain(["The scenario's other checks, and that nothing panics.".into()]).collect()
}

pub(super) fn assumptions(result: &JobResult, suite: &Suite) -> Vec<String> {
    const IN_ORDER: &str = "Atomics are sequentially consistent: no read is stale.";
    const RC11: &str = "Memory is as in RC11, which has no load buffering.";
    const DPOR_BOUND: &str = "The bound counts each preemption, each stale SeqCst read, and each \
        write that takes effect before an earlier one. Other stale reads are free.";
    let model: &[&str] = match result.checker {
        Checker::Dpor if result.bound.is_some() => &[RC11, DPOR_BOUND],
        Checker::Dpor | Checker::DporRandom => &[RC11],
        Checker::Loom => &["Memory is as in C11, without load buffering or reordered stores."],
        Checker::ShuttleDfs | Checker::ShuttlePct | Checker::ShuttleRandom => &[IN_ORDER],
        Checker::Crash => {
            &[IN_ORDER, "The disk keeps what it has synced. It may lose, tear or reorder the rest."]
        }
        Checker::Threads => &["The schedules are those that this machine happened to run."],
    };
    let mut all: Vec<_> = suite.assumptions.iter().chain(model).map(|&it| it.to_owned()).collect();
    if !result.focus.is_empty() {
        let also = if result.checker.is_dpor() { ", and accesses reordered," } else { "" };
        all.push(format!("Actors are preempted{also} only at: {}.", result.focus.join(", ")));
    }
    if !result.about.allowed_rules.is_empty() {
        all.push(format!("These rules may be broken: {}.", result.about.allowed_rules.join(", ")));
    }
    all.push(match result.objects.join(", ") {
        none if none.is_empty() => "Synchronisation that bypasses the facade is not seen.".into(),
        objects => format!("No synchronisation matters but that which was modelled: {objects}."),
    });
    all
}

pub(crate) fn mail(result: &JobResult, suite: &Suite, steps: Steps) -> String {
    let paragraphs = |texts: Vec<String>| {
        texts.iter().map(|text| PAGE.paragraph(text)).collect::<Vec<_>>().join("\n")
    };
    let opening = [vec![text::headline(result)], text::setting(result)].concat();
    let mut parts = vec![paragraphs(opening), wrapped(&ascii(&coverage(result)), PAGE.columns, "")];
    parts.extend(result.violation.iter().map(|it| timeline(it, steps, PAGE).join("\n")));
    parts.push(match result.violation.is_none() && result.verdict.passes() {
        true => list("Rules", rules_checked(result, suite)),
        false => paragraphs(text::conclusion(result)),
    });
    parts.push(list("Assumptions", assumptions(result, suite)));
    parts.push(format!("Command:\n{}", shell_command(&result.command(suite.command))));
    if let Some(violation) = &result.violation {
        let replay = format!("{} replay {}", suite.command, violation.replay);
        parts.push(format!("Replay:\n{}", shell_command(&replay)));
    }
    if let Some(program) = &result.program {
        parts.push(format!("Scenario:\n{}", rust_call(&program.scenario)));
    }
    parts.push(PAGE.paragraph(&format!("Commit: {}", *checkout::COMMIT)));
    parts.retain(|part| !part.is_empty());
    format!("{}\n{}", parts.join("\n\n"), "-".repeat(PAGE.columns))
}
