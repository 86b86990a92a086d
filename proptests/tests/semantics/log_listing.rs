//! The inspector lists the records that the log's bytes hold, and their edits add up to the pages.

use std::collections::BTreeMap;

use latchwork::{Damage, Error, Rule};
use latchwork_facade::disk::Disk;

use crate::specimen::{PAGE, Raw, SEGMENT, Specimen, numbers};
use crate::support::{Seen, cases};

type Line = Result<(usize, usize, String), Damage>;

fn listing(specimen: &Specimen) -> Vec<Line> {
    let mut lines = Vec::new();
    let listed = specimen.inspector().read_log(|entry| {
        lines.push(entry.map(|it| {
            assert!(format!("{it:?}").ends_with(&it.to_string()));
            (it.position() as usize, it.bytes(), it.to_string())
        }));
        Ok::<_, Error>(())
    });
    listed.map(|()| lines).unwrap()
}

fn segment(number: usize) -> String {
    format!("log-{number:012x}")
}

/// The whole log, so that a position is an index.
fn raw_log(specimen: &Specimen) -> Vec<u8> {
    let mut log = Vec::new();
    for name in specimen.disk.list().unwrap() {
        let Some(digits) = name.strip_prefix("log-") else { continue };
        let Ok(number) = usize::from_str_radix(digits, 16) else { continue };
        log.resize(number * SEGMENT, 0);
        log.extend(specimen.disk.peek(&name).unwrap());
    }
    log
}

fn check_block(raw: &mut Raw<'_>, text: &str, seen: &mut Seen) {
    let [flags, file, page] = [1, 4, 4].map(|size| raw.number(size));
    let mut string = || {
        let length = raw.number(2);
        raw.bytes(length)
    };
    let owner = if flags & 1 == 0 {
        "latched"
    } else {
        ["hash", "btree", "heap"][string()[0] as usize - 1]
    };
    seen.note(owner);
    assert!(text.starts_with(&format!("data-{file} page {page}: {owner}")), "{text}");
    let image = (flags & 4 > 0).then(|| (string().len() + string().len()).to_string());
    let shown = text.split_once("image of ").map(|it| it.1.trim_end_matches(" bytes"));
    assert_eq!(shown, image.as_deref(), "{text}");
    image.inspect(|_| seen.note("image"));
}

#[test]
fn every_record_is_listed_as_its_bytes_read() {
    let seen = cases(2, |rng, seen| {
        let is_closed = rng.bool();
        let specimen = Specimen::new(rng, is_closed);
        let log = raw_log(&specimen);
        let mut end = None;
        for (position, length, text) in listing(&specimen).into_iter().map(Result::unwrap) {
            assert!(end.replace(position + length).is_none_or(|end| end == position));
            let mut raw = Raw(&log[position..][..length]);
            let [stated, _, _, _, kind] = [4, 4, 4, 4, 1].map(|size| raw.number(size));
            assert_eq!(stated as usize, length);
            let (word, values) = match kind {
                0 => {
                    text.split("; ").for_each(|block| check_block(&mut raw, block, seen));
                    assert!(raw.0.is_empty(), "{text}");
                    continue;
                }
                1 => ("checkpoint", vec![]),
                2 => ("opened", vec![[4, 4, 4, 8].map(|size| raw.number(size))[1], raw.varint()]),
                3 => ("remove", vec![raw.number(4)]),
                7 => ("clean", [raw.varint(), raw.varint()].into_iter().rev().collect()),
                8 => ("frozen", vec![raw.varint()]),
                _ => (if kind == 6 { "abort" } else { "commit" }, vec![raw.varint()]),
            };
            assert!(text.starts_with(word) && numbers(&text) == values, "{text}: {values:?}");
            assert_eq!(text.contains("definitions"), kind == 5, "{text}");
            seen.note(word);
        }
        assert!(log[end.unwrap()..].iter().all(|&byte| byte == 0), "the listing ends early");
    });
    seen.expect(&[
        "hash",
        "btree",
        "heap",
        "image",
        "checkpoint",
        "remove",
        "clean",
        "frozen",
        "commit",
    ]);
}

#[test]
fn the_edits_listed_add_up_to_the_pages() {
    cases(2, |rng, _| {
        let specimen = Specimen::new(rng, true);
        let mut slots = BTreeMap::new();
        let mut count = 0;
        let mut inserts = 0;
        let lines = Vec::from_iter(listing(&specimen).into_iter().map(|line| line.unwrap().2));
        for block in lines.iter().flat_map(|line| line.split("; ")) {
            let [file, page, values @ ..] = &numbers(block)[..] else { continue };
            let Some((_, edit)) = block.split_once(": ") else { continue };
            let is = |start| edit.starts_with(start);
            let mut change = |to: &dyn Fn(u64) -> u64| {
                let slots = slots.entry((*file, *page as usize)).or_default();
                *slots = to(*slots);
            };
            match () {
                () if is("btree node") => change(&|_| values[0]),
                () if is("btree splice") => change(&|old| old - values[1] + values[2]),
                () if is("hash format") || is("hash overflow") => change(&|_| 0),
                () if is("hash insert of code") => change(&|old| old + 1),
                () if is("hash insert") => change(&|old| old + values[0]),
                () if is("hash removal") => change(&|old| old - values[0]),
                () if is("hash count") || is("hash recount") => {
                    count += values[0] as i64 * if edit.contains('-') { -1 } else { 1 };
                }
                () => inserts += usize::from(*file == 2 && is("heap insert")),
            }
        }
        slots.retain(|(file, _), _| [4, 5].contains(file));
        assert!(slots.len() > 10);
        for ((file, page), slots) in slots {
            let bytes = specimen.disk.peek(&format!("data-{file}")).unwrap();
            let mut raw = Raw(&bytes[page * PAGE + 16..]);
            let fixed = raw.number(2);
            let mut found = raw.number(2);
            if file == 5 {
                raw.bytes(4 + 24);
                found = raw.bytes(fixed / 97).iter().map(|bits| u64::from(bits.count_ones())).sum();
            }
            assert_eq!(found, slots, "{file}, {page}");
        }
        let stats = &specimen.stats;
        assert_eq!(count, stats.indexes[1].hash.as_ref().unwrap().ntuples);
        assert_eq!(
            inserts,
            specimen.inserted + 1 + (stats.updates - stats.heap_only_updates) as usize
        );
        let built = lines.iter().filter(|line| line.contains("data-4 page 0: btree metapage"));
        let marks = Vec::from_iter(built.map(|line| line.contains("being built")));
        assert!(marks[0] && !marks[marks.len() - 1], "{marks:?}");
    });
}

#[test]
fn a_hole_is_named_and_the_listing_goes_on() {
    cases(4, |rng, _| {
        let specimen = Specimen::new(rng, true);
        let mut expected = listing(&specimen);
        let lost = rng.usize(1..expected.len() - 1);
        let (position, length, _) = expected.remove(lost).unwrap();
        let hit = position + rng.usize(..length);
        specimen.change(segment(hit / SEGMENT), |bytes| bytes[hit % SEGMENT] ^= 0x10);
        for has_control in [true, false] {
            let mut found = listing(&specimen);
            let hole = found.remove(lost).unwrap_err();
            assert_eq!(
                (hole.rule, hole.file),
                (Rule::DurableLogIntact, segment(position / SEGMENT))
            );
            assert_eq!(numbers(&hole.detail), [length as u64, (position % SEGMENT) as u64]);
            assert!(found == expected, "with a control file: {has_control}");
            specimen.change("control", |bytes| bytes[20] ^= 1);
        }
        let mut visits = 0;
        let stopped = specimen.inspector().read_log(|_| {
            visits += 1;
            if visits == lost { Err(Error::ReadOnly) } else { Ok(()) }
        });
        assert!(matches!(stopped, Err(Error::ReadOnly)) && visits == lost);
    });
}

#[test]
fn a_listing_starts_at_the_first_whole_record_kept() {
    cases(2, |rng, _| {
        let specimen = Specimen::new(rng, true);
        let mut expected = listing(&specimen);
        let first = expected[0].as_ref().unwrap().0 / SEGMENT;
        std::fs::remove_file(specimen.directory.path().join(segment(first))).unwrap();
        expected.retain(|line| line.as_ref().unwrap().0 / SEGMENT > first);
        assert!(!expected.is_empty() && listing(&specimen) == expected);
    });
}
