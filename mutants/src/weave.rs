//! Writes many mutants into one source file, each behind a switch.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::mutant::{Mutant, Sources, Switch};

/// Gives the expression that says whether the mutant with this number is armed.
pub type IsArmed<'a> = &'a dyn Fn(usize) -> String;

#[derive(Default)]
pub struct Woven {
    pub text: String,
    /// Where each mutant's switch lies in `text`, and the mutated code within it.
    pub regions: Vec<Region>,
}

pub struct Region {
    pub number: usize,
    pub switch: Range<usize>,
    pub mutated: Range<usize>,
}

/// Every file of `sources`. Each mutant has the number of its place in `mutants`.
pub fn weave_all(
    sources: &Sources,
    mutants: &[Mutant],
    is_armed: IsArmed<'_>,
) -> BTreeMap<String, Woven> {
    let woven = |(file, source): (&String, &String)| {
        let mut switches = Vec::new();
        for (number, mutant) in mutants.iter().enumerate() {
            let in_file = mutant.switches.iter().filter(|(other, _)| other == file);
            switches.extend(in_file.map(|(_, switch)| (number, switch)));
        }
        (file.clone(), weave(source, switches, is_armed))
    };
    sources.iter().map(woven).collect()
}

fn weave(source: &str, mut switches: Vec<(usize, &Switch)>, is_armed: IsArmed<'_>) -> Woven {
    let order = |switch: &Switch| {
        let range = switch.range();
        (range.start, !range.is_empty(), Reverse(range.end))
    };
    switches.sort_by_key(|(_, switch)| order(switch));
    let mut woven = Woven::default();
    woven.copy(source, 0..source.len(), &mut &switches[..], is_armed);
    woven
}

impl Woven {
    /// Takes the switches that lie within `range` off the front of `switches`.
    fn copy(
        &mut self,
        source: &str,
        mut range: Range<usize>,
        switches: &mut &[(usize, &Switch)],
        is_armed: IsArmed<'_>,
    ) {
        while let Some(&(number, switch)) =
            switches.first().filter(|it| it.1.range().end <= range.end)
        {
            *switches = &switches[1..];
            self.text += &source[range.start..switch.range().start];
            let start = self.text.len();
            let condition = is_armed(number);
            let mutated = match switch {
                Switch::ReturnEarly { value, .. } => {
                    self.between(&format!("if {condition} {{ return "), value, "; }")
                }
                Switch::Expression { with, .. } | Switch::Block { with, .. } => {
                    let [open, close] = match switch {
                        Switch::Block { .. } => ["{", "}"],
                        // A `match` may stand as a statement, where brackets would need a semicolon.
                        _ if with.starts_with("match ") => [""; 2],
                        _ => ["(", ")"],
                    };
                    let test = format!("{open}match {condition} {{ true => ");
                    let mutated = self.between(&test, with, ", false => ");
                    self.copy(source, switch.range(), switches, is_armed);
                    self.text += &format!(" }}{close}");
                    mutated
                }
            };
            self.regions.push(Region { number, switch: start..self.text.len(), mutated });
            range.start = switch.range().end;
        }
        self.text += &source[range];
    }

    fn between(&mut self, before: &str, mutated: &str, after: &str) -> Range<usize> {
        let start = self.text.len() + before.len();
        self.text.extend([before, mutated, after]);
        start..start + mutated.len()
    }
}

#[test]
fn a_switch_inside_another_stays_out_of_its_mutated_branch() {
    let replace = |expression, with: &str| Switch::Expression { expression, with: with.into() };
    let inner = replace(1..6, "a / b");
    let outer = replace(1..10, "a * b - c");
    let early = Switch::ReturnEarly { at: 1, value: "0".into() };
    let woven = weave("{a * b + c}", vec![(0, &inner), (1, &outer), (2, &early)], &|number| {
        format!("armed({number})")
    });
    assert_eq!(
        woven.text,
        "{if armed(2) { return 0; }(match armed(1) { true => a * b - c, \
         false => (match armed(0) { true => a / b, false => a * b }) + c })}"
    );
    let mutated = woven.regions.iter().map(|it| (it.number, &woven.text[it.mutated.clone()]));
    assert_eq!(Vec::from_iter(mutated), [(2, "0"), (0, "a / b"), (1, "a * b - c")]);
}
