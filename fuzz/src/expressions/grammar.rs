//! Expressions whose types mostly fit, so that they get as far as the planner and the evaluator.

use arbitrary::{Result, Unstructured};

const MAX_DEPTH: u32 = 6;

/// A capital after `%` stands for an expression of that sort. Alternatives are separated by `;`,
/// the first string having those that end the recursion.
const SORTS: [(char, &str, &str); 11] = [
    (
        'B',
        "b;TRUE;FALSE;NULL;'yes';i = 7;n IS NULL;doc ? 'a'",
        "%B AND %B;%B OR %B;NOT %B;%B IS TRUE;%B IS NOT FALSE;%B IS UNKNOWN;%V IS NULL;\
         %V IS NOT NULL;i %C %I;n %C %I;f %C %F;f %C %I;i %C %F;%I %C i;t %C %T;lower(t) %C %T;\
         y %C %Y;doc %C %J;arr %C %A;tags %C %S;%B %C %B;%V %C %V;%V IS DISTINCT FROM %V;\
         i BETWEEN %I AND %I;f NOT BETWEEN %F AND %I;t BETWEEN %T AND %T;i IN (%I, %I, %F);\
         n NOT IN (%I, %I);t IN (%T, %T);i %C ANY(%A);%I %C ALL(%A);%I = ANY(arr);%T = ANY(tags);\
         t LIKE %T;%T ILIKE %T;t LIKE %T ESCAPE %T;t ^@ %T;starts_with(t, %T);ends_with(%T, %T);\
         doc @> %J;%J <@ doc;%J @> %J;doc ? %T;doc ?| %S;doc ?& %S;arr @> %A;arr && %A;arr <@ %A;\
         tags @> %S;doc->>'s' = %T;CASE WHEN %B THEN %B END;coalesce(%B, %B);%V::bool",
    ),
    ('C', "=;<;<=;>;>=;<>", "="),
    (
        'I',
        "i;n;0;1;2;7;-1;64;300;NULL;$1;9223372036854775807;-9223372036854775808;9007199254740993",
        "%I + %I;%I - %I;%I * %I;%I / %I;%I % %I;-%I;~%I;%I & %I;%I | %I;%I # %I;%I << %I;%I >> %I;\
         abs(%I);sign(%I);mod(%I, %I);round(%I, %I);length(%T);length(%Y);octet_length(%T);\
         strpos(%T, %T);position(%T IN %T);cardinality(%A);array_length(%A, %I);\
         array_position(%A, %I);jsonb_array_length(%J);%A[%I];%V::int;nullif(%I, %I);\
         greatest(%I, %I);CASE %I WHEN %I THEN %I ELSE %I END",
    ),
    (
        'F',
        "f;0.0;-0.0;2.5;7.0;1e308;5e-324;9007199254740992.0;9223372036854775808.0;'NaN'::float;\
         '-Infinity'::float;$2",
        "%F + %F;%F - %I;%F * %F;%F / %F;%F % %F;%F ^ %F;-%F;round(%F);round(%F, %I);floor(%F);\
         ceil(%F);trunc(%F);sqrt(%F);exp(%F);ln(%F);log(%F);power(%I, %I);least(%F, %I);%V::float",
    ),
    (
        'T',
        "t;'';'a';'hi';'H%';'%l_o';'\\';'Héllo';'İß';'1';'1.5e3';'{1,NULL}';'[1]';',';U&'\\0000';\
         '\u{10ffff}%';$3",
        "%T || %T;%T || %V;lower(%T);upper(%T);trim(%T);trim(LEADING %T FROM %T);rtrim(%T, %T);\
         substr(%T, %I);substring(%T FROM %I FOR %I);left(%T, %I);right(%T, %I);\
         replace(%T, %T, %T);repeat(%T, %I);reverse(%T);split_part(%T, %T, %I);concat(%V, %V);\
         hex(%Y);%J ->> %T;%J ->> %I;%J #>> %S;jsonb_typeof(%J);array_to_string(%A, %T);%S[%I];\
         %V::text",
    ),
    ('Y', "y;X'';X'00ff';'\\x00'", "%Y || %Y;substr(%Y, %I, %I);%V::bytes"),
    (
        'J',
        "doc;'{}'::json;'[]'::json;'null'::json;'1.0'::json;'\"a\"'::json;'{\"a\": 1}'::json;\
         '{\"b\": [{\"c\": null}]}'::json;'[1, [2]]'::json;'18446744073709551615'::json",
        "%J -> %T;%J -> %I;%J #> %S;%J[%T];%J || %J;%J - %T;%J - %I;%J - %S;%J #- %S;\
         jsonb_set(%J, %S, %J);to_jsonb(%V);%V::json",
    ),
    (
        'A',
        "arr;ARRAY[1];ARRAY[3, NULL];'{}'::int[];NULL::int[]",
        "ARRAY[%I, %I];%A || %A;%A || %I;%A[%I:%I];%A[:%I];array_append(%A, %I);\
         array_prepend(%I, %A);array_cat(%A, %A);array_remove(%A, %I);array_reverse(%A);\
         array_sort(%A);%V::int[]",
    ),
    (
        'S',
        "tags;ARRAY['x'];ARRAY['a', 's'];ARRAY['b', '-1', 'c'];'{}'::text[];ARRAY['b', NULL]",
        "ARRAY[%T, %T];string_to_array(%T, %T);%S || %S;array_sort(%S);%V::text[]",
    ),
    (
        'V',
        "i;t;doc;NULL;ARRAY[]",
        "%B;%I;%F;%T;%Y;%J;%A;%S;ARRAY[%V, %V];%V || %V;coalesce(%V, %V)",
    ),
    ('=', "i = 1", "i = %I;f = %V;t = %V;doc = %J;arr = %V;tags = %S"),
];

pub(super) fn condition(input: &mut Unstructured<'_>) -> Result<String> {
    expand('B', 0, input)
}

pub(super) fn value(input: &mut Unstructured<'_>) -> Result<String> {
    expand('V', 0, input)
}

pub(super) fn assignment(input: &mut Unstructured<'_>) -> Result<String> {
    expand('=', 0, input)
}

fn expand(sort: char, depth: u32, input: &mut Unstructured<'_>) -> Result<String> {
    let (_, leaves, branches) = SORTS.iter().find(|it| it.0 == sort).expect("it is in the table");
    let branches_out = depth < MAX_DEPTH && sort != 'C' && input.arbitrary()?;
    let choices = Vec::from_iter(if branches_out { branches } else { leaves }.split(';'));
    let mut text = String::new();
    let mut rest = input.choose(&choices)?.chars().peekable();
    while let Some(character) = rest.next() {
        let is_hole = |next: &char| branches_out && character == '%' && next.is_ascii_uppercase();
        match rest.next_if(is_hole) {
            Some('C') => text += &expand('C', depth, input)?,
            Some(inner) => text += &format!("({})", expand(inner, depth + 1, input)?),
            None => text.push(character),
        }
    }
    Ok(text)
}
