//! Tests of which versions an expression depends on.

use super::*;
use crate::expr::Versions;

#[test]
fn an_expression_depends_on_the_versions_that_it_uses_even_in_a_constant() {
    let current = Versions::CURRENT;
    let others = [
        ("rules", Versions { revision: 1, ..current }),
        ("unicode", Versions { unicode: [1, 0, 0], ..current }),
        ("libm", Versions { libm: [0, 1, 0], ..current }),
    ];
    for (expected, texts) in [
        (
            "",
            &["doc", "y", "-f * 4 + i", "t = 'open' AND doc IS NOT NULL", "doc->'a'", "t::float"][..],
        ),
        ("unicode", &["lower(t)", "t = upper('é')", "t NOT ILIKE 'a'"]),
        ("libm", &["exp(f)", "f * ln(2)", "log10(f)", "-i^2", "pow(f, 2)"]),
        (
            "rules",
            &[
                "~i+1",
                "doc->>'a'",
                "doc::text",
                "doc->0",
                "doc[1]",
                "t::bytea",
                r"y = '\001'",
                r"y IN ('\001', 'a')",
                r"i + length('\001'::bytea)",
                "t = 1e23::text",
                "t || f",
                "concat(b)",
                "sign(f)",
                "to_jsonb(f)",
                r"t = E'\v'",
            ],
        ),
    ] {
        for text in texts {
            let expr = parse_with(text, ()).unwrap();
            let changed = others.iter().filter(|(_, versions)| !expr.is_same_under(*versions));
            assert_eq!(String::from_iter(changed.map(|it| it.0)), expected, "{text}");
            assert!(expr.is_same_under(current) && !expr.is_same_under(Versions::NONE), "{text}");
            assert!(!expr.is_same_under(Versions { revision: current.revision + 1, ..current }));
        }
    }
}

#[test]
fn the_recorded_version_of_libm_is_the_pinned_one() {
    let [major, minor, patch] = Versions::CURRENT.libm;
    let pin = format!("libm = \"={major}.{minor}.{patch}\"");
    assert!(include_str!("../../../Cargo.toml").contains(&pin), "Cargo.toml lacks {pin}");
}
