//! A scenario written as an ordinary test, with threads and assertions.

use latchwork_facade::thread;
use latchwork_harness::{Bug, DATA_RACE, LEAK, Scenario, Suite};
use latchwork_tutorial::stack::Stack;

pub fn add(suite: &mut Suite) {
    suite
        .scenario(Scenario::of("stack/push-vs-take", push_vs_take).about("No value is lost"))
        .bug(
            Bug::new("stack/relaxed-push", "A node is published without a release")
                .caught_by("stack/push-vs-take", DATA_RACE),
        )
        .bug(
            Bug::new("stack/nodes-kept", "Dropping the stack does not free its nodes")
                .caught_by("stack/push-vs-take", LEAK),
        );
}

fn push_vs_take() {
    let stack = Stack::new();
    let mut taken = thread::scope(|scope| {
        scope.spawn(|| stack.push(1));
        stack.push(2);
        stack.take_all()
    });
    taken.extend(stack.take_all());
    taken.sort();
    assert_eq!(taken, [1, 2]);
    stack.push(3);
}
