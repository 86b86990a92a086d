//! Writes many mutants into one source file, each behind a switch.

use std::cmp::Reverse;
use std::ops::Range;

use crate::mutant::Switch;

/// Added to the kernel. `MUTANTS` lists the switches to arm, and `MUTANT_LOG` names a file in which
/// to list those that are reached.
pub(crate) const SWITCHES: &str = r#"
pub(crate) fn is_mutant(number: usize) -> bool {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    static ARMED: std::sync::LazyLock<Vec<usize>> = std::sync::LazyLock::new(|| {
        let list = std::env::var("MUTANTS").unwrap_or_default();
        list.split_whitespace().map(|it| it.parse().unwrap()).collect()
    });
    static REACHED: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; 1 << 16];
    if !REACHED[number].load(Relaxed) {
        REACHED[number].store(true, Relaxed);
        if let Some(log) = std::env::var_os("MUTANT_LOG") {
            let mut log = std::fs::OpenOptions::new().append(true).open(log).unwrap();
            std::io::Write::write_all(&mut log, format!("{number}\n").as_bytes()).unwrap();
        }
    }
    ARMED.contains(&number)
}
"#;

#[derive(Default)]
pub(crate) struct Woven {
    pub text: String,
    /// Where each mutant's switch lies in `text`, and the mutated code within it.
    pub regions: Vec<Region>,
}

pub(crate) struct Region {
    pub number: usize,
    pub switch: Range<usize>,
    pub mutated: Range<usize>,
}

pub(crate) fn weave(source: &str, mut switches: Vec<(usize, &Switch)>) -> Woven {
    let order = |switch: &Switch| {
        let range = switch.range();
        (range.start, !range.is_empty(), Reverse(range.end))
    };
    switches.sort_by_key(|(_, switch)| order(switch));
    let mut woven = Woven::default();
    woven.copy(source, 0..source.len(), &mut &switches[..]);
    woven
}

impl Woven {
    /// Takes the switches that lie within `range` off the front of `switches`.
    fn copy(&mut self, source: &str, mut range: Range<usize>, switches: &mut &[(usize, &Switch)]) {
        while let Some(&(number, switch)) =
            switches.first().filter(|it| it.1.range().end <= range.end)
        {
            *switches = &switches[1..];
            self.text += &source[range.start..switch.range().start];
            let start = self.text.len();
            let mutated = match switch {
                Switch::ReturnEarly { value, .. } => {
                    self.between(&format!("if crate::is_mutant({number}) {{ return "), value, "; }")
                }
                Switch::Expression { with, .. } | Switch::Block { with, .. } => {
                    let [open, close] = match switch {
                        Switch::Block { .. } => ["{", "}"],
                        // A `match` may stand as a statement, where brackets would need a semicolon.
                        _ if with.starts_with("match ") => [""; 2],
                        _ => ["(", ")"],
                    };
                    let test = format!("{open}match crate::is_mutant({number}) {{ true => ");
                    let mutated = self.between(&test, with, ", false => ");
                    self.copy(source, switch.range(), switches);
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
    let woven = weave("{a * b + c}", vec![(0, &inner), (1, &outer), (2, &early)]);
    assert_eq!(
        woven.text,
        "{if crate::is_mutant(2) { return 0; }(match crate::is_mutant(1) { true => a * b - c, \
         false => (match crate::is_mutant(0) { true => a / b, false => a * b }) + c })}"
    );
    let mutated = woven.regions.iter().map(|it| (it.number, &woven.text[it.mutated.clone()]));
    assert_eq!(Vec::from_iter(mutated), [(2, "0"), (0, "a / b"), (1, "a * b - c")]);
}
