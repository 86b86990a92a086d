//! The inspector says of each page what its bytes mean by the documented formats.

use latchwork::{Inspector, PageDescription, Rule};
use latchwork_lab::driver::seal_page;

use crate::specimen::{PAGE, Raw, Specimen};
use crate::support::{NOT_FOUND, Seen, cases, kind};

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |text, byte| format!("{text}{byte:02x}"))
}

fn place(row: u64) -> String {
    format!("({},{})", row / 4096, row % 4096)
}

fn link(page: u64) -> String {
    if page == 0 { "none".into() } else { page.to_string() }
}

fn heap_slot(head: u64, item: &[u8], seen: &mut Seen) -> String {
    if item.is_empty() {
        seen.note(["unused", "dead", "redirect"][head.min(2) as usize]);
        let plain = ["unused", "dead"].get(head as usize);
        return plain.map_or_else(|| format!("redirect to slot {}", head - 2), |it| it.to_string());
    }
    let mut item = Raw(item);
    let id = |stamp: u64| stamp - (1 << 31);
    let deleter = item.number(4);
    let link = item.number(2);
    let parts = [
        (head == 0).then(|| "frozen".into()),
        (head > 0).then(|| format!("created by {}", id(head))),
        (deleter > 0).then(|| format!("deleted by {}", id(deleter))),
        (link >= 1 << 15).then(|| "heap-only".into()),
        (link % (1 << 15) > 0).then(|| format!("next in slot {}", link % (1 << 15) - 1)),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    parts.iter().for_each(|part| seen.note(part.split(' ').next().unwrap()));
    parts.join(", ") + ":"
}

fn tree_slot(head: u64, item: &[u8], is_high_key: bool, level: u64) -> String {
    let mut item = Raw(item);
    let length = item.varint();
    let head = (head as u32).to_be_bytes();
    let key =
        hex(&[&head[..4.min(length as usize / 2)], item.bytes((length / 2).saturating_sub(4))]
            .concat());
    if is_high_key {
        return format!("high key x{key}");
    }
    let size = if length % 2 == 1 { item.varint() } else { 0 };
    match (level, item.bytes(size)) {
        (0, []) => format!("key x{key}, rows {}", place(item.varint())),
        (0, included) => {
            format!("key x{key}, included x{}, rows {}", hex(included), place(item.varint()))
        }
        (_, child) => format!("key x{key}, child page {}", Raw(child).number(4)),
    }
}

/// The fields that the description must have, and how each of its items must start.
fn expected(page: &[u8], seen: &mut Seen) -> (Vec<(&'static str, String)>, Vec<String>) {
    let mut raw = Raw(page);
    let mut fields = vec![("checksum", format!("{:08x}", raw.number(4)))];
    let [lsn, kind, _, fixed, count, start, holes] =
        [8, 1, 3, 2, 2, 2, 2].map(|size| raw.number(size));
    let mut fixed = Raw(raw.bytes(fixed));
    let slots = Vec::from_iter((0..count).map(|_| {
        let [head, offset, length] = [4, 2, 2].map(|size| raw.number(size));
        (head, &page[offset as usize..][..length as usize])
    }));
    let header = [("lsn", lsn), ("slots", count), ("items start", start), ("hole bytes", holes)];
    fields.extend(header.map(|(name, value)| (name, value.to_string())));
    let mut take = |layout: &[(&'static str, u64)]| {
        let values = Vec::from_iter(layout.iter().map(|field| fixed.number(field.1)));
        let named = layout.iter().zip(&values).filter(|(field, _)| !field.0.is_empty());
        fields.extend(named.map(|(field, value)| (field.0, value.to_string())));
        values
    };
    let mut items = Vec::new();
    let name = match kind {
        1 => {
            take(&[
                ("ntuples", 8),
                ("counted at", 8),
                ("", 8),
                ("ffactor", 4),
                ("entries per page", 4),
            ]);
            take(&[
                ("slots per bitmap", 4),
                ("extension", 4),
                ("buckets", 4),
                ("overflow slots", 4),
            ]);
            "hash metapage"
        }
        2 | 3 => {
            let values = take(&[("bucket", 4), ("", 4), ("", 1)]);
            fields.push(("next page", link(values[1])));
            fields.extend(
                (kind == 2).then(|| ("split", format!("depth {}, not splitting", values[2]))),
            );
            fixed.bytes(15);
            let bits = fixed.bytes(fixed.0.len() as u64 / 97);
            for cell in 0..8 * bits.len() {
                let code = fixed.number(4);
                let row = place(fixed.number(8));
                if bits[cell / 8] & (1 << (cell % 8)) != 0 {
                    items.push(format!("cell {cell}: code {code:08x}, row {row}"));
                }
            }
            let name = if kind == 2 { "hash bucket" } else { "hash overflow page" };
            seen.note(name);
            fields.extend([("kind", name.into()), ("entries", items.len().to_string())]);
            return (fields, items);
        }
        4 => {
            let bits = fixed.0.iter().flat_map(|byte| (0..8).map(move |bit| byte & (1 << bit)));
            let free = Vec::from_iter(bits.clone().enumerate().filter(|bit| bit.1 == 0));
            fields.extend([
                ("bits", bits.count().to_string()),
                ("free bits", free.len().to_string()),
            ]);
            fields.push(("kind", "hash bitmap".into()));
            free.iter().for_each(|_| seen.note("free bit"));
            return (fields, free.iter().map(|bit| format!("bit {}: free", bit.0)).collect());
        }
        5 => {
            take(&[("", 1), ("fillfactor", 1), ("split reach", 1)]);
            fields.extend([("being built", "false".into()), ("being deleted", "none".into())]);
            "btree metapage"
        }
        6 => {
            let [right, level, state] = take(&[("", 4), ("level", 1), ("", 1)])[..] else {
                panic!()
            };
            let state = ["live", "split unfinished", "dying", "deleted", "spare"][state as usize];
            seen.note(state);
            fields.extend([("right sibling", link(right)), ("state", state.into())]);
            items.extend(slots.iter().enumerate().map(|(at, &(head, item))| match (at, right) {
                (0, 0) => "no high key".into(),
                _ => tree_slot(head, item, at == 0, level),
            }));
            if level == 0 { "btree leaf" } else { "btree inner node" }
        }
        7 => {
            take(&[("pages", 4), ("fillfactor", 1), ("estimated live", 8), ("estimated dead", 8)]);
            take(&[("updates", 8), ("heap-only updates", 8), ("counted at", 8)]);
            "heap metapage"
        }
        _ => {
            take(&[
                ("newest transaction", 8),
                ("oldest deleter", 8),
                ("pruned through", 8),
                ("unused slots", 2),
            ]);
            items.extend(slots.iter().map(|&(head, item)| heap_slot(head, item, seen)));
            "heap page"
        }
    };
    seen.note(name);
    fields.push(("kind", name.into()));
    (fields, items.iter().enumerate().map(|(at, item)| format!("slot {at}: {item}")).collect())
}

fn field<'a>(page: &'a PageDescription, name: &str) -> &'a str {
    page.fields.iter().find(|field| field.0 == name).map_or("", |field| &field.1)
}

#[test]
fn every_page_is_described_as_its_bytes_read() {
    let seen = cases(1, |rng, seen| {
        let specimen = Specimen::new(rng, true);
        let inspector = specimen.inspector();
        let mut described = Vec::new();
        assert_eq!((inspector.page_size(), inspector.is_left_open()), (Some(PAGE), false));
        let owners = [("data-2", "t"), ("data-3", "t"), ("data-4", "tree"), ("data-5", "hash")];
        assert_eq!(
            inspector.owners().unwrap(),
            owners.map(|(file, name)| (file.into(), name.into()))
        );
        for (file, owner) in owners {
            let bytes = specimen.disk.peek(file).unwrap();
            let name = if file == "data-3" { file } else { owner };
            for (number, raw) in (0..).zip(bytes.chunks(PAGE)) {
                let page = inspector.page(name, number).unwrap();
                assert_eq!(
                    (field(&page, "file"), field(&page, "page"), &page.damage),
                    (file, &*number.to_string(), &None)
                );
                if raw == [0; PAGE] {
                    assert!(field(&page, "kind").starts_with("all zeros"), "{page:?}");
                    continue;
                }
                let (fields, items) = expected(raw, seen);
                fields
                    .iter()
                    .for_each(|it| assert!(page.fields.contains(it), "{it:?} in {page:?}"));
                assert_eq!(page.items.len(), items.len(), "{page:?}");
                page.items
                    .iter()
                    .zip(&items)
                    .for_each(|(it, start)| assert!(it.starts_with(start), "{it} for {start}"));
                described.push(page);
            }
            let past = inspector.page(name, (bytes.len() / PAGE) as u32).unwrap_err();
            assert!(
                past.to_string().contains(&format!("has {} pages", bytes.len() / PAGE)),
                "{past}"
            );
        }
        assert_eq!(
            [kind(&inspector.page("data-99", 0)), kind(&inspector.page("absent", 0))],
            [NOT_FOUND; 2]
        );
        check_rows(&described);
        check_stats(&specimen, &described);
    });
    seen.expect(&[
        "hash metapage",
        "hash bucket",
        "hash overflow page",
        "free bit",
        "btree metapage",
    ]);
    seen.expect(&["btree leaf", "btree inner node", "live", "heap metapage", "unused", "redirect"]);
    seen.expect(&["frozen", "created", "deleted", "heap-only", "next"]);
}

fn check_rows(pages: &[PageDescription]) {
    let lines = |file| {
        Vec::from_iter(pages.iter().filter(|it| field(it, "file") == file).flat_map(|it| &it.items))
    };
    for (file, part) in [
        ("data-2", "(0, 1.0, true, 'it's\\n', x02)"),
        ("data-2", "(3, 3.0, false, 'it's\\n', x02)"),
        ("data-2", "(4, NULL, true, <400 bytes compressed to "),
        ("data-2", "(5, NULL, false, <300 bytes out of line at (1,"),
        ("data-2", ": (99)"),
        ("data-3", " bytes)"),
    ] {
        assert!(lines(file).iter().any(|line| line.contains(part)), "{part} in {:#?}", lines(file));
    }
}

fn check_stats(Specimen { stats, disk, inserted, .. }: &Specimen, pages: &[PageDescription]) {
    let of_kind = |kind| {
        pages.iter().filter(move |it| {
            field(it, "kind") == kind && ["", "live"].contains(&field(it, "state"))
        })
    };
    let count = |kind| of_kind(kind).count() as u64;
    let length = |file| (disk.peek(file).unwrap().len() / PAGE) as u64;
    let [tree, hash] = &stats.indexes[..] else { panic!("{stats:?}") };
    // One row is deleted and one rolled back since the vacuum.
    let rows = *inserted as u64 - 21;
    let entries = *inserted as u64 - 19;
    assert_eq!(
        (stats.rows, stats.updates, tree.entries, hash.entries),
        (rows, 3, entries, entries)
    );
    assert_eq!((tree.pages, hash.pages), (length("data-4"), length("data-5")));
    assert_eq!(stats.pages - 1 + stats.large_value_pages, count("heap page"));
    let tree = tree.tree.unwrap();
    let hash = hash.hash.unwrap();
    assert_eq!(
        (tree.leaf_pages, tree.inner_pages),
        (count("btree leaf"), count("btree inner node"))
    );
    assert_eq!((hash.ntuples as u64, u64::from(hash.buckets)), (entries, count("hash bucket")));
}

#[test]
fn damaged_pages_are_named_with_or_without_the_control_file() {
    cases(2, |rng, _| {
        let specimen = Specimen::new(rng, true);
        assert_eq!(specimen.inspector().unsound_pages().unwrap(), []);
        let flipped = rng.usize(..2);
        let malformed = rng.usize(2..5);
        specimen.change("data-4", |bytes| {
            bytes[flipped * PAGE + 4] ^= 1;
            let page = &mut bytes[malformed * PAGE..][..PAGE];
            page[18..20].fill(0xff);
            seal_page((4, malformed as u32), page);
            bytes.extend([0; PAGE]);
        });
        let check = |inspector: Inspector| {
            let found = inspector.unsound_pages().unwrap();
            let found = Vec::from_iter(
                found.iter().map(|it| (&*it.file, it.page.unwrap() as usize, it.rule)),
            );
            assert_eq!(
                found,
                [("data-4", flipped, Rule::Checksum), ("data-4", malformed, Rule::PageLayout)]
            );
            let page = inspector.page("data-4", flipped as u32).unwrap();
            assert!(field(&page, "kind").starts_with("btree"), "{page:?}");
            let shown = page.damage.unwrap().to_string();
            assert!(
                shown.contains(&format!("data-4, page {flipped}")) && shown.contains("checksum"),
                "{shown}"
            );

            // Its lines of bytes give the page back.
            let mut rebuilt = [0; PAGE];
            let lines = inspector.page("data-4", malformed as u32).unwrap().items;
            for line in lines {
                let (offset, digits) =
                    line.strip_prefix("offset").unwrap().split_once(": ").unwrap();
                assert!(digits.contains(|digit| digit != '0'));
                for (at, byte) in rebuilt[offset.trim().parse().unwrap()..][..digits.len() / 2]
                    .iter_mut()
                    .enumerate()
                {
                    *byte = u8::from_str_radix(&digits[2 * at..][..2], 16).unwrap();
                }
            }
            specimen
                .change("data-4", |bytes| assert_eq!(rebuilt, bytes[malformed * PAGE..][..PAGE]));
        };
        check(specimen.inspector());
        specimen.change("control", |bytes| bytes[20] ^= 1);
        assert_eq!(specimen.inspector().page_size(), None);
        check(specimen.inspector());
    });
}

#[test]
fn a_crashed_database_is_described_as_recovery_will_leave_it() {
    cases(1, |rng, _| {
        let specimen = Specimen::new(rng, false);
        let inspector = specimen.inspector();
        assert!(inspector.is_left_open() && format!("{inspector:?}").contains("Inspector"));
        let items =
            (1..specimen.stats.pages as u32).flat_map(|it| inspector.page("t", it).unwrap().items);
        assert_eq!(items.filter(|item| item.contains("(3, 3.0, ")).count(), 1);
        specimen.change("data-2", |bytes| {
            assert_eq!(Some(&*bytes), specimen.disk.peek("data-2").as_ref())
        });
    });
}
