//! Each link of docs/walkthrough.md to the source leads to a file that has the function it names.

#![allow(clippy::disallowed_methods, reason = "not kernel code")]

use std::path::Path;

#[test]
fn every_function_is_where_the_walkthrough_says() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = std::fs::read_to_string(docs.join("walkthrough.md")).unwrap();
    let links = page.split("[`").skip(1).map(|rest| {
        let (name, rest) = rest.split_once("`](").unwrap();
        (name, rest.split_once(')').unwrap().0)
    });
    let links = Vec::from_iter(links);
    assert!(links.len() > 20, "only {} links were found", links.len());
    for (name, file) in links {
        let source = std::fs::read_to_string(docs.join(file)).unwrap_or_default();
        let (owner, function) = name.rsplit_once("::").unwrap_or(("", name));
        let is_defined =
            ["(", "<"].iter().any(|next| source.contains(&format!("fn {function}{next}")));
        assert!(is_defined && source.contains(owner), "{file} has no {name}");
    }
}
