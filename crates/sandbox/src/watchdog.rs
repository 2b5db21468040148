//! Turns a crash or a stall of this process into a refusal: a message and exit status 2.
//!
//! Signals do it, because starting a thread would cost the hook more than its decision does.

use std::sync::atomic::{AtomicBool, Ordering};

static WAITING_FOR_INPUT: AtomicBool = AtomicBool::new(true);

/// From now on, a fatal signal or the passing of `seconds` ends the process with a refusal.
pub fn arm(seconds: u32) {
    // The runtime reports a stack overflow and a panic on stderr and then aborts, so SIGABRT covers both.
    for signal in [libc::SIGALRM, libc::SIGABRT] {
        // SAFETY: a zeroed `sigaction` is valid, and `refuse` calls only async-signal-safe functions.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = refuse as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    // SAFETY: `alarm` has no preconditions.
    unsafe { libc::alarm(seconds) };
}

/// Maps the start of the heap in one call, which is cheaper than a page fault for each page of it.
pub fn warm_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: populating changes no memory's content, and fails harmlessly on an older kernel or an unmapped range.
    unsafe {
        let end = libc::sbrk(0) as usize & !4095;
        libc::madvise((end - (128 << 10)) as *mut _, 96 << 10, libc::MADV_POPULATE_WRITE);
    }
}

/// Sets a new deadline, which is blamed on the decision and not on stdin.
pub fn input_arrived(seconds: u32) {
    WAITING_FOR_INPUT.store(false, Ordering::Relaxed);
    // SAFETY: `alarm` has no preconditions.
    unsafe { libc::alarm(seconds) };
}

extern "C" fn refuse(signal: libc::c_int) {
    let message = match (signal, WAITING_FOR_INPUT.load(Ordering::Relaxed)) {
        (libc::SIGALRM, true) => "Hardrail refused this call: its description did not arrive on stdin in time.\n",
        (libc::SIGALRM, false) => "Hardrail refused this call: the deadline passed before it was judged. Try again.\n",
        _ => "Hardrail refused this call: the guard crashed. Ask the user to report the message above.\n",
    };
    // SAFETY: both calls are async-signal-safe, and the pointer and length are those of a static string.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::_exit(2);
    }
}
