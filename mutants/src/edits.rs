//! Changes that are written as substitutions in the kernel's source.
//!
//! ```toml
//! [[edit]]
//! file = "storage/src/index/hash/overflow.rs"
//! find = 'if bitmap.is_free(bit)'
//! replace = 'if true'
//! ```
//!
//! `find` must occur exactly once in the file, inside one function's body. White space, comments and
//! trailing commas do not count, so an edit outlasts reformatting and a rewritten comment.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::mutant::{Sources, Switch};
use crate::places::{Places, innermost};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    file: String,
    find: String,
    replace: String,
}

/// Finds where edits apply. It parses each file once, however many changes edit it.
pub struct Locator<'a> {
    sources: &'a Sources,
    /// The function bodies of each file that has been parsed.
    bodies: BTreeMap<String, Vec<Range<usize>>>,
}

impl<'a> Locator<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self { sources, bodies: BTreeMap::new() }
    }

    /// One switch for the body of each function that is edited, since a function's edits may depend on
    /// each other. Each line of such a body keeps its number. Fails if an edit does not apply.
    pub fn switches(&mut self, edits: &[Edit]) -> Result<Vec<(String, Switch)>> {
        ensure!(!edits.is_empty(), "it has no edit");
        let mut by_body = BTreeMap::<_, Vec<_>>::new();
        for edit in edits {
            let (body, found) = self.locate(edit)?;
            by_body.entry((&edit.file, body.start, body.end)).or_default().push((found, edit));
        }
        let mut switches = Vec::new();
        for ((file, start, end), mut edits) in by_body {
            let source = &self.sources[file];
            edits.sort_by_key(|(found, _)| found.start);
            let mut with = String::new();
            let mut copied = start;
            for (found, edit) in edits {
                ensure!(copied <= found.start, "two edits overlap at:\n{}", edit.find);
                with += &source[copied..found.start];
                with += &on_lines(&edit.replace, source[found.clone()].split('\n').count());
                copied = found.end;
            }
            with += &source[copied..end];
            switches.push((file.clone(), Switch::Block { block: start..end, with }));
        }
        Ok(switches)
    }

    /// The body that the edit is in, and the text that it replaces.
    fn locate(&mut self, Edit { file, find, .. }: &Edit) -> Result<(Range<usize>, Range<usize>)> {
        let source = self.sources.get(file).with_context(|| format!("the kernel has no {file}"))?;
        let found = match &occurrences(source, find)[..] {
            [only] => only.clone(),
            all => bail!("{file} has this {} times, and needs it once:\n{find}", all.len()),
        };
        if !self.bodies.contains_key(file) {
            self.bodies.insert(file.clone(), Places::of(file, source)?.bodies);
        }
        let body = innermost(&self.bodies[file], &found).with_context(|| {
            format!("in {file}, this is in no body that can be switched:\n{find}")
        })?;
        Ok((body, found))
    }
}

/// Two slashes start a comment only at the start of a line or after a space, which spares most strings.
fn without_comment(line: &str) -> &str {
    let starts_comment = |&at: &usize| at == 0 || line[..at].ends_with(char::is_whitespace);
    &line[..line.match_indices("//").map(|(at, _)| at).find(starts_comment).unwrap_or(line.len())]
}

/// The bytes that count in a match, each with its offset in `text`.
fn significant_bytes(text: &str) -> Vec<(usize, u8)> {
    let mut bytes = Vec::<(usize, u8)>::new();
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        for (at, byte) in (line_start..).zip(without_comment(line).bytes()) {
            if b")]}".contains(&byte) {
                bytes.pop_if(|last| last.1 == b',');
            }
            if !byte.is_ascii_whitespace() {
                bytes.push((at, byte));
            }
        }
        line_start += line.len();
    }
    bytes
}

fn occurrences(source: &str, text: &str) -> Vec<Range<usize>> {
    let wanted = Vec::from_iter(significant_bytes(text).into_iter().map(|(_, byte)| byte));
    if wanted.is_empty() {
        return Vec::new();
    }
    let source = significant_bytes(source);
    let matches = source.windows(wanted.len()).filter(|run| run.iter().map(|it| &it.1).eq(&wanted));
    matches.map(|run| run[0].0..run[run.len() - 1].0 + 1).collect()
}

/// Lays `code` out on exactly `count` lines, by joining its last lines or adding empty ones.
fn on_lines(code: &str, count: usize) -> String {
    let mut lines = code.lines().map(without_comment);
    let mut text = String::new();
    for _ in 1..count {
        text += lines.next().unwrap_or_default();
        text.push('\n');
    }
    text + &Vec::from_iter(lines).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The changed bodies.
    fn edited(source: &str, edits: &[(&str, &str)]) -> Result<Vec<String>> {
        let sources = Sources::from([("a.rs".into(), source.into())]);
        let edit = |&(find, replace): &(&str, &str)| Edit {
            file: "a.rs".into(),
            find: find.into(),
            replace: replace.into(),
        };
        let switches = Locator::new(&sources).switches(&Vec::from_iter(edits.iter().map(edit)))?;
        let body = |(_, switch)| match switch {
            Switch::Block { with, .. } => with,
            other => panic!("{other:?}"),
        };
        Ok(switches.into_iter().map(body).collect())
    }

    #[test]
    fn the_edits_of_one_function_share_a_switch() {
        let bodies =
            edited("fn f() { x; y; y } fn g() { z }", &[("y }", "x; y }"), ("x;", ""), ("z", "w")]);
        assert_eq!(bodies.unwrap(), ["{  y; x; y }", "{ w }"]);
    }

    #[test]
    fn layout_and_comments_do_not_count() {
        let source = "fn f() {\r\n    g(\r\n        a, // the é\r\n        b,\r\n    );\r\n}";
        assert_eq!(edited(source, &[("g(a, b)", "h()")]).unwrap(), ["{\r\n    h()\n\n\n;\r\n}"]);
    }

    #[test]
    fn every_line_keeps_its_number() {
        let bodies = edited("fn f() {\na;\nb;\n}", &[("a;", "c; // first\nd;\ne;")]);
        assert_eq!(bodies.unwrap(), ["{\nc;  d; e;\nb;\n}"]);
    }

    #[test]
    fn an_edit_that_does_not_apply_is_refused() {
        let source = "const N: u8 = 1; fn f() { x; y; y } // z";
        let cases: [(&[_], _); 6] = [
            (&[("z", "")], "0 times"),
            (&[("", "")], "0 times"),
            (&[("y", "")], "2 times"),
            (&[("= 1", "")], "in no body"),
            (&[("x; y", ""), ("{ x", "")], "overlap"),
            (&[], "no edit"),
        ];
        for (edits, cause) in cases {
            let error = format!("{:#}", edited(source, edits).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
