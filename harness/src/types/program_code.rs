//! A generated program with its types erased: the form that jobs, tokens and the shrinker handle.

use std::fmt;
use std::str::FromStr;

/// A program, as indexes into its generator's lists.
///
/// It is written as the actors, a slash and the world. `3.4-5/0.1` has one actor that does
/// operations 3 and 4 and another that does 5, with the second setting at its second value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct ProgramCode {
    /// For each setting, the index of its value.
    pub world: Vec<usize>,
    /// For each actor, the indexes of its operations. There is an actor, and none is empty.
    pub actors: Vec<Vec<usize>>,
}

impl ProgramCode {
    /// Leaves out the actors that do nothing. `None` if that leaves no actor.
    pub(crate) fn new(world: Vec<usize>, mut actors: Vec<Vec<usize>>) -> Option<Self> {
        actors.retain(|operations| !operations.is_empty());
        (!actors.is_empty()).then_some(Self { world, actors })
    }

    /// The programs that are one step simpler, in the order to try them: without an actor, without
    /// a run of operations from the longest down to one, in the plain world, and with one setting plain.
    pub(crate) fn simplifications(&self) -> Vec<Self> {
        let mut simpler = Vec::new();
        for actor in (0..self.actors.len()).rev() {
            simpler.extend(self.changed(|code| code.actors[actor].clear()));
        }
        let longest = self.actors.iter().map(Vec::len).max().unwrap_or(0);
        for length in (0..=(longest / 2).max(1).ilog2()).rev().map(|power| 1 << power) {
            for (actor, operations) in self.actors.iter().enumerate().rev() {
                for start in (0..operations.len() / length).rev().map(|run| run * length) {
                    let run = start..start + length;
                    simpler.extend(self.changed(|code| _ = code.actors[actor].drain(run)));
                }
            }
        }
        simpler.extend(self.changed(|code| code.world.fill(0)));
        for setting in 0..self.world.len() {
            simpler.extend(self.changed(|code| code.world[setting] = 0));
        }
        simpler
    }

    /// A hash that is the same on every machine.
    pub(crate) fn digest(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.to_string().as_bytes())
    }

    /// `None` if the change does nothing, or leaves no actor.
    fn changed(&self, change: impl FnOnce(&mut Self)) -> Option<Self> {
        let mut code = self.clone();
        change(&mut code);
        Self::new(code.world, code.actors).filter(|code| code != self)
    }
}

fn dotted(indexes: &[usize]) -> String {
    Vec::from_iter(indexes.iter().map(usize::to_string)).join(".")
}

impl fmt::Display for ProgramCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let actors = Vec::from_iter(self.actors.iter().map(|operations| dotted(operations)));
        f.write_str(&actors.join("-"))?;
        if self.world.is_empty() { Ok(()) } else { write!(f, "/{}", dotted(&self.world)) }
    }
}

impl FromStr for ProgramCode {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let indexes = |text: &str| text.split('.').map(str::parse).collect::<Result<Vec<_>, _>>();
        let (actors, world) = match text.split_once('/') {
            Some((actors, world)) => (actors, indexes(world)?),
            None => (text, Vec::new()),
        };
        Ok(Self { world, actors: actors.split('-').map(indexes).collect::<Result<_, _>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn simplifications(text: &str) -> Vec<String> {
        let code: ProgramCode = text.parse().unwrap();
        code.simplifications().iter().map(ProgramCode::to_string).collect()
    }

    #[test]
    fn a_code_reads_back() {
        let code = ProgramCode { world: vec![0, 1], actors: vec![vec![3, 40], vec![5]] };
        assert_eq!(code.to_string(), "3.40-5/0.1");
        assert_eq!("3.40-5/0.1".parse(), Ok(code));
        assert_eq!("7".parse(), Ok(ProgramCode { world: vec![], actors: vec![vec![7]] }));
    }

    #[test]
    fn a_code_with_an_idle_actor_or_a_stray_character_is_refused() {
        for text in ["", "/1", "1--2", "1-", "1/", "1/2/3", "1.x"] {
            assert!(text.parse::<ProgramCode>().is_err(), "{text}");
        }
    }

    #[test]
    fn actors_go_first_then_operations_then_settings() {
        let actors = ["1.2/2.0.1", "3/2.0.1"];
        let operations = ["1.2/2.0.1", "1-3/2.0.1", "2-3/2.0.1"];
        let worlds = ["1.2-3/0.0.0", "1.2-3/0.0.1", "1.2-3/2.0.0"];
        assert_eq!(simplifications("1.2-3/2.0.1"), [&actors[..], &operations, &worlds].concat());
    }

    #[test]
    fn a_long_actor_loses_halves_before_single_operations() {
        assert_eq!(simplifications("1.2.3.4"), ["1.2", "3.4", "1.2.3", "1.2.4", "1.3.4", "2.3.4"]);
    }

    #[test]
    fn one_operation_in_the_plain_world_is_simplest() {
        assert_eq!(simplifications("4/0.0"), [""; 0]);
    }
}
