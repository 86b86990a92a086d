//! Results in each output format. Names and messages stay text in all of them.

#[cfg(feature = "suite")]
pub(crate) mod github;
#[cfg(feature = "suite")]
mod html;
#[cfg(feature = "suite")]
mod junit;
#[cfg(feature = "suite")]
mod mail;
#[cfg(feature = "suite")]
pub(crate) mod output;
#[cfg(feature = "suite")]
mod progress;
mod table;
mod text;
mod timeline;

#[cfg(feature = "suite")]
use crate::{run::suite::Suite, types::result::JobResult};
pub(crate) use table::Table;
pub(crate) use text::{closing_text, counterexample, failure_text, modelled, story, tally};
pub(crate) use timeline::Steps;
#[cfg(feature = "suite")]
pub(crate) use {html::html, junit::junit, mail::mail, progress::Progress};

/// Shows control characters as escapes, so that no message can drive a terminal or reorder a line.
pub(crate) fn printable(text: &str) -> String {
    let sets_direction = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && c != '\n' || sets_direction(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Lines of at most `columns`. Those after the first begin with `hanging`.
fn wrapped(text: &str, columns: usize, hanging: &str) -> String {
    let options = textwrap::Options::new(columns).subsequent_indent(hanging);
    textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

#[cfg(feature = "suite")]
pub(crate) fn json(results: &[JobResult], _: &Suite) -> String {
    format!("{:#}\n", serde_json::json!({ "results": results }))
}
