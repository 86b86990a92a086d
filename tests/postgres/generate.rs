//! Random expressions that stay clear of the documented differences from PostgreSQL.
//!
//! A form's holes are `«` and a letter, which says what fills them. An operand is put in brackets
//! only half of the time, so that precedence often decides what the text means.
//!
//! | Letter | Filled with |
//! |---|---|
//! | `b` `i` `f` `t` `y` `j` | A bool, an integer, a float, text, bytes, JSON |
//! | `I` `T` `B` | An array of integers, of text, of bools |
//! | `E`, `A` | Any type but JSON, the same throughout the form; an array of it |
//! | `n` `d` | A small integer, a float below 2^53 |
//! | `k` `P` `p` `c` | A JSON key, a JSON path, a `LIKE` pattern, a comparison |

use fastrand::Rng;

/// The name, type and value of each column.
pub(crate) const ROW: &[(&str, &str, &str)] = &[
    ("i", "int8", "7"),
    ("n", "int8", "NULL"),
    ("f", "float8", "'2.5'"),
    ("t", "text", "'Héllo'"),
    ("b", "bool", "true"),
    ("y", "bytea", r"'\x00ff'"),
    ("doc", "jsonb", r#"'{"a": 1, "bb": [1, "x", {"c": null}], "c": 2.5}'"#),
    ("arr", "int8[]", "'{3,1,2}'"),
    ("tags", "text[]", "'{x,NULL}'"),
];

/// For each letter, its forms with `;` between them. `E` has those that can give any type.
const FORMS: &[(char, &str)] = &[
    (
        'b',
        "«b AND «b; «b OR «b; NOT «b; «E «c «E; «i «c «f; «j = «j; «j <> «j; «E IS NULL; «j NOTNULL; \
         «E IS NOT NULL; «E ISNULL; «b IS TRUE; «b IS NOT FALSE; «b IS UNKNOWN; \
         «E IS DISTINCT FROM «E; «E IS NOT DISTINCT FROM «E; «E BETWEEN «E AND «E; \
         «i NOT BETWEEN «i AND «f; «E IN («E, «E); «E NOT IN («E, NULL); «E «c ANY(«A); \
         «E «c ALL(«A); «i «c SOME(«I); «t LIKE «p; «t NOT LIKE «p; «t ILIKE «p; \
         «t LIKE «p ESCAPE 'a'; «t NOT ILIKE «p ESCAPE ''; «t ^@ «t; starts_with(«t, «t); \
         «j @> «j; «j <@ «j; «j ? «k; «j ?| «P; «j ?& «P; «A @> «A; «A <@ «A; «A && «A; «A «c «A; \
         («n)::bool; («j)::bool; «t::bool; to_jsonb(«E) «c to_jsonb(«E)",
    ),
    (
        'i',
        "«i + «i; «i - «i; «i * «i; «i / «i; «i % «i; «i+«n; «i*«n; - «i; + «i; ~ «i; «i & «i; \
         «i | «i; «i # «i; («i)::int8 << «n; («i)::int8 >> «n; abs(«i); mod(«i, «i); length(«t); \
         length(«y); octet_length(«t); char_length(«t); strpos(«t, «t); position(«t IN «t); \
         cardinality(«A); array_length(«A, «n); array_position(«A, «E); jsonb_array_length(«j); \
         («b)::int; trunc(«f)::int8; («j)::int8; CAST(«t AS bigint)",
    ),
    (
        'f',
        "«f + «f; «f - «i; «i * «f; «f * «f; «f / «f; - «f; abs(«f); sign(«f); floor(«f); ceil(«f); \
         trunc(«f); sqrt(«f); («n ^ 2); (-«n ^ 2); (2 ^ «n); (- i ^ 2 ^ 2); power(«n, 3); \
         («i)::float8; («j)::float8; CAST(«t AS double precision); nullif(«i, «f); abs('7'); \
         coalesce(«i, «f); greatest(«f, «i)",
    ),
    (
        't',
        "«t || «t; «t || «E; «E || «t; «t || «j; concat(«E, «j, «A); («E)::text; («j)::text; \
         («A)::text; lower(«t); upper(«t); trim(«t); ltrim(«t); rtrim(«t, «t); btrim(«t, «t); \
         trim(«t FROM «t); trim(LEADING «t FROM «t); trim(TRAILING FROM «t); trim(BOTH «t, «t); \
         substr(«t, «n); substr(«t, «n, «n); substring(«t FROM «n FOR «n); substring(«t FOR «n); \
         substring(«t FROM «k); substring(«t, «k); substr(«t, «k); left(«t, «n); right(«t, «n); \
         replace(«t, «t, «t); repeat(«t, «n); reverse(«t); split_part(«t, «t, «n); «j ->> «k; \
         «j ->> «n; «j #>> «P; jsonb_typeof(«j); array_to_string(«A, «t)",
    ),
    ('y', "«y || «y; substr(«y, «n); substring(«y FROM «n FOR «n); («t)::bytea"),
    (
        'j',
        "«j -> «k; «j -> «n; «j #> «P; («j)[«k]; («j)[«n]; «j || «j; «j - «k; «j - «n; «j - «P; \
         «j #- «P; jsonb_set(«j, «P, «j); jsonb_set(«j, «P, «j, «b); to_jsonb(«E); to_jsonb(«A); \
         to_jsonb(«d); («j)::text::jsonb; coalesce(«j, «j); (ARRAY[«j, «j]::text::jsonb[])[«n]",
    ),
    ('T', "string_to_array(«t, «t); («A)::text[]"),
    (
        'A',
        "ARRAY[«E, «E]; «A || «A; «A || «E; «E || «A; array_append(«A, «E); array_prepend(«E, «A); \
         array_cat(«A, «A); array_remove(«A, «E); array_reverse(«A); array_sort(«A); («A)[«n:«n]; \
         («A)[:«n]; («A)[«n:]",
    ),
    (
        'E',
        "CASE WHEN «b THEN «E ELSE «E END; CASE «i WHEN «i THEN «E WHEN «n THEN «E END; \
         coalesce(«E, «E); nullif(«E, «E); greatest(«E, «E); least(«E, «E, NULL); («A)[«n]",
    ),
];

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(Vec::from_iter(words.split(' '))).unwrap()
}

/// Joins up to `max` of the pieces, which have `|` between them.
fn pieces(rng: &mut Rng, pieces: &str, max: usize) -> String {
    let pieces = Vec::from_iter(pieces.split('|'));
    (0..rng.usize(..=max)).map(|_| *rng.choice(&pieces).unwrap()).collect()
}

pub(crate) fn expression(rng: &mut Rng) -> String {
    let letter = char::from(rng.choice(*b"bbbiiffttyjjjITB").unwrap());
    let depth = rng.u8(..4);
    generate(rng, letter, depth)
}

fn generate(rng: &mut Rng, letter: char, depth: u8) -> String {
    let forms_of = |letter| FORMS.iter().find(|it| it.0 == letter).map(|it| it.1);
    let is_array = "ITB".contains(letter);
    let (forms, element) = match forms_of(letter) {
        _ if depth == 0 || "ndkPpc".contains(letter) => return leaf(rng, letter),
        Some(forms) if letter == 'j' || rng.u8(..if is_array { 2 } else { 6 }) > 0 => {
            (forms, char::from(rng.choice(*b"biiftty").unwrap()))
        }
        _ => (forms_of(if is_array { 'A' } else { 'E' }).unwrap(), letter.to_ascii_lowercase()),
    };
    let form = rng.choice(Vec::from_iter(forms.split("; "))).unwrap();
    // A JSON number past 64 bits is a deliberate difference, so only `d` gives JSON its floats.
    let element = if element == 'f' && form.contains("to_jsonb") { 'i' } else { element };
    let mut parts = form.split('«');
    let mut text = String::from(parts.next().unwrap());
    for part in parts {
        let depth = rng.u8(..depth).max(rng.u8(..depth));
        let hole = part.chars().next().unwrap();
        let operand = match hole {
            'E' => generate(rng, element, depth),
            'A' if "itb".contains(element) => generate(rng, element.to_ascii_uppercase(), depth),
            'A' => format!("ARRAY[{}, {}]", generate(rng, element, depth), leaf(rng, element)),
            _ => generate(rng, hole, depth),
        };
        // Two minus signs would start a comment.
        let is_bracketed = hole != 'c' && rng.bool() || text.ends_with('-');
        text += &if is_bracketed { format!("({operand})") } else { operand };
        text += &part[1..];
    }
    text
}

fn leaf(rng: &mut Rng, letter: char) -> String {
    let choice = rng.u8(..8);
    match (letter, choice) {
        ('c', _) => pick(rng, "= <> != < <= > >=").into(),
        ('n', _) => rng.i8(-3..=4).to_string(),
        ('d', _) => format!("{}e{}::float8", rng.i16(..), rng.i8(-9..12)),
        ('k', _) => format!("'{}'", pick(rng, "a bb c x 0 1 -1 2 +1")),
        ('p', _) => format!("'{}'", pieces(rng, r"a|A|l|é|%|%|_|\|H", 4)),
        ('P', _) => {
            let step =
                |rng: &mut Rng| pick(rng, r#"a bb bb c 0 1 -1 2 9 "\t1" NULL"#).replace(r"\t", " ");
            let steps = Vec::from_iter((0..rng.u8(..3)).map(|_| step(rng)));
            format!("'{{{}}}'::text[]", steps.join(","))
        }
        ('b', _) => pick(rng, "TRUE false b b NULL::bool 'yes'::bool 'off'::bool").into(),
        ('i', 0) => pick(rng, "9223372036854775807 -9223372036854775808 4_000_000_000 n").into(),
        ('i', 1 | 2) => "i".into(),
        ('i', _) => rng.i8(-4..=9).to_string(),
        ('f', 0) => format!("'{}'::float8", pick(rng, "NaN inf -Infinity -0 0 1e308 5e-324 1e23")),
        ('f', 1) => format!("'{:e}'::float8", f64::from_bits(rng.u64(..))),
        ('f', 2) => format!("{}e{}::float8", rng.u32(..1000), rng.i8(-9..24)),
        ('f', 3) => format!("{}::float8", rng.u64(1 << 50..1 << 58) as f64 / 8.0),
        ('f', 4) => pick(rng, "f f NULL::float8").into(),
        ('f', _) => format!("({}::float8)", f64::from(rng.i8(-9..9)) / 4.0),
        ('t', 0) => {
            pick(rng, "t t t NULL::text $$a'$$ $q$$a$q$ '12' '1e2' 'true' 'of' 'null'").into()
        }
        ('t', 1) => {
            format!("E'{}'", pieces(rng, r"a|\n|\v|\\|\'|''|\101|\x4|\xc3\xa9|\u00e9|\q", 3))
        }
        ('t', 2) => format!("U&'{}'", pieces(rng, r"a|\\|\00e9|\+01F600|''", 3)),
        ('t', 3) => format!("'{}'", pieces(rng, "ß|İ|ı|ǅ|ᾳ|ᾀ|ς|Σ|ŉ|K|\"|\\|{|,|\t", 3)),
        ('t', _) => format!("'{}'::text", pieces(rng, "a|a|b|A|l|é| ", 4)),
        ('y', 0 | 1) => pick(rng, "y y NULL::bytea").into(),
        ('y', 2 | 3) => format!(r"'\x{}'::bytea", pieces(rng, "00|fF|5c|61| |0", 3)),
        ('y', _) => format!("'{}'::bytea", pieces(rng, r"a|a|é|\001|\377|\\|\\|1|\400|\", 3)),
        ('j', 0 | 1) => pick(rng, "doc doc doc (doc->'bb') NULL::jsonb").into(),
        ('j', _) => format!("'{}'::jsonb", json(rng, 2)),
        ('I', 0..3) => pick(rng, "arr arr NULL::int8[] ARRAY[]::int8[]").into(),
        ('I', _) => format!("'{{{}1}}'::int8[]", pieces(rng, "2,| 7 ,|NULL,|\"3\",|-1,", 3)),
        ('T', 0..3) => pick(rng, "tags tags NULL::text[] '{}'::text[]").into(),
        ('T', _) => {
            let text = pieces(rng, "a,|b |\"\",|null,|\"null\",|\"a\\\"\",| |\x0b|\\,", 3);
            format!("'{{{text}x}}'::text[]")
        }
        ('B', _) => format!("'{{{}t}}'::bool[]", pieces(rng, "t,|false,|NULL,", 2)),
        _ => panic!("there is no letter {letter}"),
    }
}

fn json(rng: &mut Rng, depth: u8) -> String {
    let count = rng.u8(..4);
    let list = |rng: &mut Rng, key: fn(&mut Rng) -> String| {
        Vec::from_iter((0..count).map(|_| key(rng) + &json(rng, depth - 1))).join(",")
    };
    match rng.u8(..if depth == 0 { 5 } else { 11 }) {
        0 => pick(rng, r#"null true false "a" "x" "1" "\u00e9\n\u0001\/""#).into(),
        1 | 2 => pick(rng, "0 1 2 1.0 2.5 -0 -1.5 0.001").into(),
        3 => format!("{}e{}", pick(rng, "1 -3 1.5 1.25 7"), rng.i8(-9..25)),
        4 if count > 0 => rng.i64(..).to_string(),
        4 => {
            let whole = pick(rng, "1844674407370955161 -922337203685477580 10000000000000000000");
            format!("{whole}{}", pick(rng, "0 5 6 7 9"))
        }
        5..8 => format!("[{}]", list(rng, |_| String::new())),
        _ => format!("{{{}}}", list(rng, |rng| format!("\"{}\":", pick(rng, "a bb c 1 é aaa")))),
    }
}
