//! What the database must hold, worked out from the script alone.

use latchwork::Database;
use latchwork_bench_job::Result;

use super::acknowledged::Acknowledged;
use super::script::{Occupant, Script};
use super::tables;

pub(super) struct Model {
    script: Script,
    slots: Vec<Option<Occupant>>,
    /// For each writer.
    commits: Vec<u64>,
}

impl Model {
    pub fn new(script: Script) -> Self {
        let slots = (0..script.slots()).map(Script::first_occupant).collect();
        Self { script, slots, commits: vec![0; script.writers as usize] }
    }

    pub fn transactions(&self) -> u64 {
        self.commits.iter().sum()
    }

    /// Plays each writer's script as far as the database has it, if that is all it acknowledged.
    pub fn catch_up_with(&mut self, database: &Database, acknowledged: &Acknowledged) -> Result {
        let mut connection = database.connect();
        let snapshot = connection.begin()?;
        for (writer, played) in (0..).zip(&mut self.commits) {
            let found = tables::commits(&snapshot, writer)?;
            acknowledged.expect(writer, found)?;
            for step in (*played..found).flat_map(|number| self.script.steps(writer, number)) {
                let slot = &mut self.slots[step.slot as usize];
                *slot = step.applied_to(*slot);
            }
            *played = found.max(*played);
        }
        Ok(())
    }

    pub fn compare(&self, database: &Database) -> Result {
        let mut connection = database.connect();
        let snapshot = connection.begin()?;
        for (writer, &expected) in (0..).zip(&self.commits) {
            let found = tables::commits(&snapshot, writer)?;
            if found != expected {
                return Err(format!("writer {writer} has {found} commits, not {expected}").into());
            }
        }
        let mut unseen = self.slots.clone();
        for row in tables::all_rows(&snapshot)? {
            let row = row?;
            let slot: u64 = row.get("slot")?;
            let expected = unseen.get_mut(slot as usize).and_then(Option::take);
            let expected = expected.map(|occupant| occupant.values(slot));
            if expected.as_ref().is_none_or(|values| row.values() != values) {
                return Err(format!("found {row:?}, and expected {expected:?}").into());
            }
        }
        match unseen.iter().position(Option::is_some) {
            Some(slot) => Err(format!("the row of slot {slot} is lost").into()),
            None => Ok(()),
        }
    }

    pub fn compare_and_check(&self, database: &Database) -> Result {
        self.compare(database)?;
        let damage = database.connect().check()?;
        damage.first().map_or(Ok(()), |damage| Err(damage.to_string().into()))
    }
}
