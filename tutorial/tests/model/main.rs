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
