//! Runs each actor on a stack of its own, all on the calling thread.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::Mutex;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use crate::explore::unwinding;

/// As much as a main thread usually has. Only the part that is used takes memory.
const STACK_BYTES: usize = 8 << 20;
/// The most stacks that are kept for later searches.
const MAX_SPARE_STACKS: usize = 64;

/// Making a stack takes system calls, which cost as much as a small search.
static SPARE_STACKS: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

thread_local! {
    /// The way back from the coroutine that is running on this thread. It lies on that one's stack.
    static YIELDER: Cell<Option<NonNull<Yielder<(), ()>>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(super) struct Coroutines {
    /// By actor. One is taken out while it runs, and when it has ended.
    actors: RefCell<Vec<Option<Coroutine<(), (), ()>>>>,
    free_stacks: RefCell<Vec<DefaultStack>>,
}

impl Coroutines {
    /// Forgets the last execution's actors, which must all have ended.
    pub(super) fn clear(&self) {
        self.actors.borrow_mut().clear();
    }

    /// Adds the next actor, which does not run until it is resumed.
    pub(super) fn add(&self, body: impl FnOnce() + 'static) {
        let stack = self.free_stacks.borrow_mut().pop();
        let stack = stack.or_else(|| SPARE_STACKS.lock().expect("it cannot panic").pop());
        let stack =
            stack.unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("room for a stack"));
        let coroutine = Coroutine::with_stack(stack, |yielder, ()| {
            YIELDER.set(Some(NonNull::from(yielder)));
            body();
        });
        self.actors.borrow_mut().push(Some(coroutine));
    }

    /// Runs an actor until it calls `suspend` or ends.
    pub(super) fn resume(&self, actor: usize) {
        let mut coroutine = self.actors.borrow_mut()[actor].take().expect("it has not ended");
        let result = coroutine.resume(());
        YIELDER.set(None);
        match result {
            CoroutineResult::Yield(()) => self.actors.borrow_mut()[actor] = Some(coroutine),
            CoroutineResult::Return(()) => {
                self.free_stacks.borrow_mut().push(coroutine.into_stack())
            }
        }
    }

    /// Returns from the call of `resume` that is running the caller.
    pub(super) fn suspend(&self) {
        let _panics = unwinding::set_aside();
        let yielder = YIELDER.get().expect("an actor is running");
        // SAFETY: only a running coroutine sets `YIELDER`, to its own yielder, and `resume` clears it
        // as soon as that coroutine stops. So this is the caller's, which lasts as long as the caller.
        unsafe { yielder.as_ref() }.suspend(());
        YIELDER.set(Some(yielder));
    }
}

impl Drop for Coroutines {
    fn drop(&mut self) {
        // Dropping a suspended actor would unwind it, while others may borrow from its stack.
        self.actors.get_mut().drain(..).flatten().for_each(std::mem::forget);
        let mut spare = SPARE_STACKS.lock().expect("it cannot panic");
        spare.append(self.free_stacks.get_mut());
        spare.truncate(MAX_SPARE_STACKS);
    }
}
