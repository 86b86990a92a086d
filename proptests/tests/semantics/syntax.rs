//! Names, parameters, spacing and precedence, and what is not an expression.

use fastrand::Rng;
use latchwork::{Query, Type, Value};

use crate::support::{INVALID, cases, count, filled, filter, kind, pick};

#[test]
fn a_column_may_be_named_like_any_other_keyword() {
    let words = "and or is in between like ilike escape as for then else end when from distinct unknown \
                 both leading trailing array cast any some all trim substring position select notnull \
                 isnull order user date interval exists precision";
    let names = Vec::from_iter(words.split_whitespace());
    let columns = Vec::from_iter(names.iter().map(|&name| (name, Type::Integer)));
    let mut connection = filled(&columns, &[(1..).take(names.len()).map(Value::Integer).collect()]);
    for (value, name) in (1..).zip(&names) {
        for form in [
            "@ = # AND # = @ AND NOT @ <> # AND -@ + abs(@) = 0",
            "@ IN (@, 0) AND @ NOT BETWEEN 0 AND -@ AND @ IS NOT DISTINCT FROM @ AND @ IS NOT NULL",
            "CASE WHEN @ > 0 THEN @ ELSE @ END = CAST(@ AS int) AND ARRAY[@] = ARRAY[#]",
        ] {
            let sql = form.replace('#', &value.to_string()).replace('@', name);
            let passed = count(&mut connection, &filter(&sql));
            assert!(matches!(passed, Ok(1)), "{sql}: {passed:?}");
        }
    }
}

#[test]
fn a_name_is_exact_or_else_the_first_that_differs_in_case() {
    let names = ["Ab", "aB", "ab", "É", "unit price", "null"];
    let row = (0..6).map(Value::Integer).collect();
    let mut connection = filled(&names.map(|name| (name, Type::Integer)), &[row]);
    for (name, meant) in [
        ("ab", Some(2)),
        ("aB", Some(1)),
        ("AB", Some(0)),
        ("é", Some(3)),
        ("\"aB\"", Some(1)),
        ("\"AB\"", None),
        ("\"unit price\"", Some(4)),
        ("\"null\"", Some(5)),
        ("abc", None),
    ] {
        let query = filter(format!("{name} = $1")).bind(meant);
        assert_eq!(count(&mut connection, &query).ok(), meant.map(|_| 1), "{name}");
        let mut transaction = connection.begin().unwrap();
        let updated = transaction.update_where(&Query::new("t"), [format!("{name} = -1")]);
        assert_eq!(updated.is_ok(), meant.is_some(), "{name}");
        let row = transaction.query(&Query::new("t")).unwrap().next().unwrap().unwrap();
        assert_eq!(
            row.values()[1..].iter().position(|it| *it == (-1).into()),
            meant.map(|it| it as usize)
        );
    }
}

#[test]
fn a_slip_in_a_name_is_answered_with_the_nearest() {
    let names = ["quantity", "quality", "surname", "zip"];
    let mut connection = filled(&names.map(|name| (name, Type::Integer)), &[]);
    // A third of the letters may be wrong, or either name may hold the other if it has three.
    for (slip, meant) in [
        ("qauntity", Some("quantity")),
        ("QUALIT", Some("quality")),
        ("suXXXme", Some("surname")),
        ("sXXXXme", None),
        ("nam", Some("surname")),
        ("na", None),
        ("the_zip_code", Some("zip")),
        ("the_id_code", None),
        ("lenght(zip)", Some("length")),
        ("coalesec(zip)", Some("coalesce")),
        ("q(zip)", None),
    ] {
        let message =
            count(&mut connection, &filter(format!("{slip} = 1"))).unwrap_err().to_string();
        assert_eq!(message.split('"').nth(3), meant, "{message}");
    }
    let message = count(&mut connection, &filter(format!("\"it's\u{1b}{}\" = 1", "x".repeat(999))))
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("it's\\u{1b}x") && message.contains("x...") && message.len() < 200,
        "{message}"
    );
}

/// With no brackets or spaces. Also returns its value.
fn sum_of_products(rng: &mut Rng, parameters: &mut Vec<i64>) -> (String, i64) {
    let mut sql = String::new();
    let mut sum = 0;
    for term in 0..rng.u8(1..3) {
        let sign = if term == 0 { 1 } else { pick(rng, &[1, -1]) };
        sql += if term == 0 {
            ""
        } else if sign == 1 {
            "+"
        } else {
            "-"
        };
        let mut product = sign;
        for factor in 0..rng.u8(1..3) {
            sql += if factor == 0 { "" } else { "*" };
            // Two minus signs would start a comment.
            let sign = pick(rng, &["", "", "+", if sql.ends_with('-') { "" } else { "-" }]);
            let value = rng.i64(1..4);
            sql += sign;
            sql += &match rng.u8(..3) {
                0 => value.to_string(),
                1 => format!("c{value}"),
                _ => {
                    parameters.push(value);
                    "?".into()
                }
            };
            product *= if sign == "-" { -value } else { value };
        }
        sum += product;
    }
    (sql, sum)
}

#[test]
fn operators_signs_and_question_marks_need_no_spaces() {
    let columns = ["c1", "c2", "c3"].map(|name| (name, Type::Integer));
    let mut connection = filled(&columns, &[vec![1.into(), 2.into(), 3.into()]]);
    let seen = cases(500, |rng, seen| {
        let mut parameters = Vec::new();
        let [(left, l), (right, r)] = [(); 2].map(|()| sum_of_products(rng, &mut parameters));
        let (operator, holds) = pick(
            rng,
            &[
                ("<", l < r),
                ("<=", l <= r),
                ("=", l == r),
                ("<>", l != r),
                (">", l > r),
                (">=", l >= r),
            ],
        );
        let sql = format!("{left}{operator}{right}");
        let passed =
            count(&mut connection, &parameters.iter().fold(filter(&sql), |it, &n| it.bind(n)));
        assert_eq!(passed.map_err(|error| error.to_string()), Ok(holds.into()), "{sql}");
        seen.note(holds);
    });
    seen.expect(&["true", "false"]);
    for sql in [
        "?2 - ?1 = 1",
        "?|? = 3",
        "?&? = 0",
        "?#? = 3",
        "to_jsonb(ARRAY[1, 5])->>-? = '5' AND ? = 2",
        "?-? = -1",
        "c1=? AND c1<-(-?)",
        "$2 - $1 = $1",
        "?||'a' = '1a' AND ? = 2",
    ] {
        let passed = count(&mut connection, &filter(sql).bind(1).bind(2));
        assert!(matches!(passed, Ok(1)), "{sql}: {passed:?}");
    }
    for sql in [
        "$$a'$$ = 'a''' -- ?",
        "1.5e1 = 15 AND 1E1 / 4 = 2.5 AND 15 / 2 = 7",
        "-9223372036854775808 < -c1",
    ] {
        let passed = count(&mut connection, &filter(sql));
        assert!(matches!(passed, Ok(1)), "{sql}: {passed:?}");
    }
}

#[test]
fn what_is_not_an_expression_is_refused_with_the_reason() {
    let mut connection = filled(&[("t", Type::Text)], &[vec!["a".into()]]);
    for (reason, texts) in [
        (
            "syntax error",
            &[
                "",
                "1 1",
                "id =",
                "id = 1;",
                "abs(1)(id) = 1",
                "abs(DISTINCT id) = 1",
                "'open",
                "id + ANY('{1}')",
            ][..],
        ),
        ("not closed", &["(TRUE", "CASE WHEN TRUE THEN TRUE", "ARRAY[1"]),
        ("closes nothing", &["TRUE)", "1 END"]),
        ("use ->", &["t.id = 1"]),
        ("subquery", &["id IN (SELECT 1)", "(SELECT id) = 1", "(SELECT DISTINCT id) = 1"]),
        ("cannot mix", &["? = $1", "?1 = ?"]),
        ("no parameter", &["$2 = 1", "$0 = 1", "? = ?"]),
        ("between two values", &["t ~ 'a'"]),
        ("before a value", &["@ id = 1"]),
        ("no operator", &["id <<>> 1", "id <<>>- 1"]),
        ("length or precision", &["t::varchar(3) = t"]),
        ("hex digits", &["X'0' IS NULL"]),
        ("one character", &["t LIKE 'a' ESCAPE 'ab'"]),
        (
            "not supported",
            &[
                "abs(*) = 1",
                "1L = 1",
                "abs(x => 1) = 1",
                "(1, 2) = (1, 2)",
                "(ARRAY[1])[1:1:1] IS NULL",
                "t LIKE ANY('{a}')",
            ],
        ),
    ] {
        for text in texts {
            let query = filter(*text);
            let query = if text.contains(['$', '?']) { query.bind(1) } else { query };
            let passed = count(&mut connection, &query);
            assert_eq!(kind(&passed), INVALID, "{text}: {passed:?}");
            let message = passed.unwrap_err().to_string();
            assert!(message.contains(reason), "{text}: {message}");
        }
    }
    let mut transaction = connection.begin().unwrap();
    for assignments in
        [&["id"][..], &["id + 1"], &["1 = id"], &["id ="], &["id = 1", "t = ''", "ID = 2"]]
    {
        assert_eq!(
            kind(&transaction.update_where(&Query::new("t"), assignments)),
            INVALID,
            "{assignments:?}"
        );
    }
}

#[test]
fn functions_with_keywords_mean_what_their_plain_forms_do() {
    let rows = ["xxaxbx", " a b ", "x", ""].map(|text| vec![latchwork::Value::from(text)]);
    let mut connection = crate::support::filled(&[("s", latchwork::Type::Text)], &rows);
    for (with_keywords, plain) in [
        ("substring(s FROM 2 FOR 3)", "substr(s, 2, 3)"),
        ("substring(s FROM 3)", "substr(s, 3)"),
        ("substring(s FOR 2)", "left(s, 2)"),
        ("trim(s)", "btrim(s)"),
        ("trim(BOTH 'x' FROM s)", "btrim(s, 'x')"),
        ("trim(LEADING 'x' FROM s)", "ltrim(s, 'x')"),
        ("trim(TRAILING 'x' FROM s)", "rtrim(s, 'x')"),
        ("position('a' IN s)", "strpos(s, 'a')"),
    ] {
        let alike = crate::support::filter(format!("{with_keywords} = {plain}"));
        assert_eq!(crate::support::count(&mut connection, &alike).unwrap(), 4, "{with_keywords}");
    }
}
