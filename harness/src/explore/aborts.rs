//! Turns an abort in the course of a panic into the failure of its search, in a process that has other
//! tests to run.
//!
//! std aborts when a destructor panics during unwinding, and some crates do so themselves. The panic
//! hook cannot stop that by never returning, since it runs under a lock that the test runner takes at
//! its end. So the thread is stopped a moment later, in a handler of the signal that `abort` raises.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use super::{Search, panics};

static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

/// `abort` raises the signal on the thread that calls it, so this interrupts nothing else. Only a panicking
/// thread is stopped: the allocator may abort too, with locks that a report would need.
extern "C" fn on_abort(signal: libc::c_int) {
    if let Some(search) = std::thread::panicking().then(Search::current).flatten() {
        panics::fail_before_abort(&search);
    }
    if let Some(action) = EARLIER_ACTION.get() {
        // SAFETY: it puts back the action that was there, and has that one handle the signal.
        unsafe {
            libc::sigaction(signal, action, std::ptr::null_mut());
            libc::raise(signal);
        }
    }
}

pub(super) fn intercept() {
    // SAFETY: all zeros is a valid action, with no flags and an empty mask, and the handler has the
    // signature that such an action calls.
    EARLIER_ACTION.get_or_init(|| unsafe {
        let [mut action, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
        action.sa_sigaction = on_abort as *const () as usize;
        libc::sigaction(libc::SIGABRT, &action, &mut earlier);
        earlier
    });
}
