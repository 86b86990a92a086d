//! Gives each actor a `std::thread::panicking` of its own, although all share one OS thread.
//!
//! std counts the panics in flight on each OS thread: raising one adds to the count, and catching
//! one subtracts from it. If an actor were simply suspended in a destructor, every other actor
//! would seem to be unwinding too, and would poison the locks that it released.
//!
//! So the count is lowered for as long as such an actor is suspended. std has no call for that, and
//! it is done with a *decoy*: a coroutine that has raised a panic and stopped before catching it.
//! Letting a decoy finish lowers the count of the thread that does so, and making a new one raises
//! it again. The first decoys are made on a thread that then ends, whose count matters to nobody.
//!
//! Only Unix unwinds with no other state in the thread, so elsewhere the count is left alone.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::thread;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

use super::panics::Unwinding;

const DECOY_STACK_BYTES: usize = 128 << 10;

/// A decoy is never dropped, since it cannot be unwound a second time.
static DECOYS: Mutex<Vec<Decoy>> = Mutex::new(Vec::new());

struct Decoy(Coroutine<(), (), ()>);

// SAFETY: a coroutine may change threads if all that is on its stack may. A decoy's holds a panic
// with the payload `()` and a reference to its own yielder. It is suspended in a destructor, and so
// not inside the code of std's that uses the thread's count.
unsafe impl Send for Decoy {}

impl Decoy {
    /// Adds one to this thread's count.
    fn raise(stack: DefaultStack) -> Self {
        struct SuspendOnDrop<'a>(&'a Yielder<(), ()>);

        impl Drop for SuspendOnDrop<'_> {
            fn drop(&mut self) {
                self.0.suspend(());
            }
        }

        let mut coroutine = Coroutine::with_stack(stack, |yielder, ()| {
            _ = catch_unwind(AssertUnwindSafe(|| {
                let _suspend = SuspendOnDrop(yielder);
                resume_unwind(Box::new(()))
            }));
        });
        coroutine.resume(());
        Self(coroutine)
    }

    /// Returns a decoy without changing this thread's count.
    fn spare() -> Self {
        let spare = DECOYS.lock().expect("it cannot panic").pop();
        let make = || Self::raise(DefaultStack::new(DECOY_STACK_BYTES).expect("room for a stack"));
        spare.unwrap_or_else(|| thread::spawn(make).join().expect("it catches its panic"))
    }

    /// Subtracts one from this thread's count.
    fn catch(mut self) -> DefaultStack {
        self.0.resume(());
        self.0.into_stack()
    }
}

/// The running actor's panics in flight, which are not counted until this is dropped.
pub(super) struct SetAside {
    stacks: Vec<DefaultStack>,
    _unwinding: Option<Unwinding>,
}

/// Must be called before anything that may switch actors, and its result kept until that returns.
#[inline]
pub(super) fn set_aside() -> Option<SetAside> {
    thread::panicking().then(SetAside::new)
}

impl SetAside {
    #[cold]
    fn new() -> Self {
        let mut stacks = Vec::new();
        while cfg!(unix) && thread::panicking() {
            stacks.push(Decoy::spare().catch());
        }
        Self { stacks, _unwinding: Unwinding::of_running_actor() }
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        for decoy in self.stacks.drain(..).map(Decoy::raise) {
            DECOYS.lock().expect("it cannot panic").push(decoy);
        }
    }
}
