//! How a counterexample prints the model's calls and states.

use std::fmt::{Display, Formatter, Result};

use super::{
    Answer, AnsweredStatement, COLUMNS, Call, Dump, Ending, Floor, Observation, Padding, Row,
    Schema, Statement, StoreModel,
};

fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// Prints the id, and only those other columns that differ from a new row's.
impl Display for Row {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let mut unusual = Vec::new();
        match self.key {
            Some(key) if key == self.id => {}
            Some(key) => unusual.push(format!("key k{key}")),
            None => unusual.push("no key".into()),
        }
        unusual.extend((self.value != 0).then(|| format!("value {}", self.value)));
        unusual.extend((self.padding != Padding::Usual).then(|| "large".into()));
        match unusual.is_empty() {
            true => write!(f, "{}", self.id),
            false => write!(f, "{} ({})", self.id, unusual.join(", ")),
        }
    }
}

impl Display for Schema {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{:?}", self.name)?;
        self.columns[COLUMNS.len()..].iter().try_for_each(|name| write!(f, ", column {name:?}"))?;
        if self.default != 0 {
            write!(f, ", default {}", self.default)?;
        }
        self.indexes.iter().try_for_each(|index| write!(f, ", index {index:?}"))
    }
}

pub(crate) fn dump_in_words(dump: &Dump) -> String {
    joined(dump.iter().map(|(schema, rows)| format!("{schema}: [{}]", joined(rows, ", "))), "; ")
}

impl Display for AnsweredStatement {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if let Statement::Savepoint(_) = self.statement {
            return self.statement.fmt(f);
        }
        write!(f, "{} -> ", self.statement)?;
        match &self.answer {
            Answer::Rows(rows) => write!(f, "[{}]", joined(rows, ", ")),
            Answer::Count(count) => write!(f, "{count}"),
            Answer::Numbers(numbers) => write!(f, "[{}]", joined(numbers, ", ")),
            Answer::Claimed { row: None, .. } => f.write_str("none"),
            Answer::Claimed { row: Some(row), .. } | Answer::Inserted(row) => row.fmt(f),
            Answer::Schemas(schemas) => f.write_str(&joined(schemas, " and ")),
            Answer::Done(count) => write!(f, "{count} changed"),
            Answer::Duplicate => f.write_str("a duplicate"),
            Answer::NotFound => write!(f, "there is no {:?}", self.target),
            Answer::AlreadyExists => f.write_str("the name is taken"),
        }
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Begin(number) => write!(f, "the start of transaction {}", number.0),
            Self::End(number, statements, ending) => {
                let ending = match ending {
                    Ending::Committed(kind) => format!("commits as {kind}"),
                    Ending::RolledBack => "rolls back".into(),
                    Ending::Conflicted => "conflicts".into(),
                };
                write!(
                    f,
                    "transaction {}, which {ending} after: {}",
                    number.0,
                    joined(statements, "; ")
                )
            }
            Self::CompactionBegins => f.write_str("the start of a compaction"),
            Self::CompactionEnds => f.write_str("the end of a compaction"),
            Self::Sync(number) => write!(f, "the end of sync {}", number.0),
            Self::Copy(number, Floor::Replayed) => write!(f, "view {} of the standby", number.0),
            Self::Copy(number, _) => write!(f, "the start of copy or sync {}", number.0),
            Self::Replay(number) => write!(f, "the replay of copy {}", number.0),
            Self::Show(number, Observation::Reads(reads)) => {
                write!(f, "view {}, which shows: {}", number.0, joined(reads, "; "))
            }
            Self::Show(number, Observation::Whole(dump) | Observation::Recovered(dump)) => {
                write!(f, "copy {}, which holds {}", number.0, dump_in_words(dump))
            }
            Self::Hold(_, dump) => write!(f, "a database that holds {}", dump_in_words(dump)),
            Self::Restart(_, _, dump) => write!(f, "a restart with {}", dump_in_words(dump)),
        }
    }
}

impl Display for StoreModel {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "the database held {}", dump_in_words(&self.states[&self.latest()].dump()))
    }
}
