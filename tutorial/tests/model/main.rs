//! Runs the scenarios of the tutorial's two larger examples, the stack and the checkpointer.

mod checkpointer;
mod stack;

use latchwork_harness::Sources;

fn main() -> std::process::ExitCode {
    let mut suite = latchwork_harness::suite!();
    stack::add(&mut suite);
    checkpointer::add(&mut suite);
    suite.audits(Sources::new(env!("CARGO_MANIFEST_DIR"), "src"));
    suite.test_main()
}
