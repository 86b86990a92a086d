//! Evaluates expressions in a new PostgreSQL cluster, in a temporary folder.
//!
//! The server runs in single-user mode, so it opens no socket, and it ends with its input.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use latchwork::serde_json::{self, json};

/// PostgreSQL refuses to run as root, so root runs it as this user.
const NOBODY: u32 = 65534;

/// Evaluates one expression. An error is caught, so that the others still run.
const FUNCTION: &str = "CREATE FUNCTION outcome(expression text) RETURNS jsonb LANGUAGE plpgsql AS $$ \
    DECLARE result text; BEGIN \
    EXECUTE 'SELECT (' || expression || E'\\n)::text FROM sample' INTO result; \
    RETURN jsonb_build_array(result); \
    EXCEPTION WHEN OTHERS THEN RETURN jsonb_build_array(SQLSTATE, SQLERRM); END $$";

#[derive(Debug)]
pub(crate) struct Refusal {
    pub sqlstate: String,
    pub message: String,
}

/// Returns each expression's value as text, for a row with these names, types and literals.
pub(crate) fn evaluate(
    row: &[(&str, &str, &str)],
    expressions: &[String],
) -> Vec<Result<Option<String>, Refusal>> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    if folder.metadata().unwrap().uid() == 0 {
        chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let columns = row.iter().map(|(name, of, literal)| format!("{literal}::{of} AS {name}"));
    let output = folder.join("outcomes");
    let script = [
        format!("CREATE TABLE sample AS SELECT {}", Vec::from_iter(columns).join(", ")),
        FUNCTION.into(),
        // In hexadecimal, nothing needs the escapes of COPY.
        format!(
            "COPY (SELECT encode(convert_to(outcome(text)::text, 'UTF8'), 'hex') \
             FROM jsonb_array_elements_text($list${}$list$) WITH ORDINALITY AS list(text, place) \
             ORDER BY place) TO '{}'",
            json!(expressions),
            output.display()
        ),
    ];
    fs::write(folder.join("script"), script.join("\n") + "\n").unwrap();

    // The built-in locale sorts by code point, and maps letter case by Unicode's own tables.
    let locale = ["--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"];
    run(program("initdb", folder)
        .args(["-D", "data", "-U", "test", "-E", "UTF8", "-N"])
        .args(locale));
    let log = run(program("postgres", folder)
        .args(["--single", "-D", "data", "-c", "log_min_error_statement=panic", "postgres"])
        .stdin(File::open(folder.join("script")).unwrap()));
    let lines = fs::read_to_string(output).unwrap_or_default();
    let outcomes = Vec::from_iter(lines.lines().map(decode));
    assert_eq!(outcomes.len(), expressions.len(), "{log}");
    outcomes
}

fn program(name: &str, folder: &Path) -> Command {
    let programs = std::env::var_os("POSTGRES_BIN").map(PathBuf::from);
    let mut command = Command::new(programs.unwrap_or_default().join(name));
    if folder.metadata().unwrap().uid() == NOBODY {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder);
    command
}

/// Returns what the program wrote to its standard error.
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| {
        panic!("{command:?}: {error}; set POSTGRES_BIN to the folder of PostgreSQL 18's programs")
    });
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {errors}");
    errors.into()
}

fn decode(line: &str) -> Result<Option<String>, Refusal> {
    let byte = |at| u8::from_str_radix(&line[at..at + 2], 16).unwrap();
    let bytes = Vec::from_iter((0..line.len()).step_by(2).map(byte));
    match &serde_json::from_slice::<Vec<Option<String>>>(&bytes).unwrap()[..] {
        [value] => Ok(value.clone()),
        [Some(sqlstate), Some(message)] => {
            Err(Refusal { sqlstate: sqlstate.clone(), message: message.clone() })
        }
        other => panic!("{other:?} is not an outcome"),
    }
}
