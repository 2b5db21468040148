//! Signals and job control. The command shares the supervisor's terminal and process group, so keys and resizing
//! reach it directly. The supervisor only has to survive them, and to stop and die when the command does.

use std::{
    mem,
    os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd},
    ptr,
};

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2, SIGWINCH};
use rustix::io::Result;

use super::checked;

const PASSED_ON: &[i32] =
    &[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT];

/// Signals that are blocked in this thread and its offspring, and read from a descriptor instead.
pub struct Signals {
    source: OwnedFd,
    pub before: libc::sigset_t,
}

impl Signals {
    pub fn divert(foreground: bool) -> Result<Self> {
        let diverted = set_of(if foreground { PASSED_ON } else { &[] });
        Self::new(&diverted, &diverted)
    }

    /// For the keeper, which hears only of its children.
    pub fn block_all() -> Result<Self> {
        let mut all = set_of(&[]);
        // SAFETY: `all` is a valid set. Were SIGCHLD left ignored, there would be no status to wait for.
        unsafe {
            libc::sigfillset(&mut all);
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        }
        Self::new(&all, &set_of(&[libc::SIGCHLD]))
    }

    fn new(blocked: &libc::sigset_t, read: &libc::sigset_t) -> Result<Self> {
        let mut before = set_of(&[]);
        // SAFETY: the sets are valid, and `signalfd` returns a new descriptor.
        let source = unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, blocked, &mut before);
            OwnedFd::from_raw_fd(checked(libc::signalfd(-1, read, libc::SFD_CLOEXEC))? as _)
        };
        Ok(Self { source, before })
    }

    /// The next signal, unless it came from the terminal, which sent it to the command as well.
    pub fn next(&self) -> Result<Option<i32>> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.source, &mut record)?;
        let [signal, _, origin] = std::array::from_fn(|index| i32::from_ne_bytes(record.as_chunks().0[index]));
        Ok((origin != libc::SI_KERNEL || signal == SIGHUP).then_some(signal))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: a zeroed set is the empty set.
    unsafe {
        let mut set = mem::zeroed();
        signals.iter().for_each(|signal| _ = libc::sigaddset(&mut set, *signal));
        set
    }
}

/// Takes the default action of `signal`: it returns from a stop once this process is continued.
pub fn suffer(signal: i32) {
    let mut before = set_of(&[]);
    // SAFETY: the sets are valid, and the default action involves no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of(&[signal]), &mut before);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
}

/// Ends this process by the signal that ended the command, so that a shell sees the same.
pub fn die_by(signal: i32) -> ! {
    let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
    _ = rustix::process::setrlimit(rustix::process::Resource::Core, no_core);
    suffer(signal);
    std::process::exit(128 + signal)
}

/// In a process namespace, a group that lies outside it is 0.
fn front_and_own_group() -> (i32, i32) {
    // SAFETY: the calls take no pointers.
    unsafe { (libc::tcgetpgrp(libc::STDIN_FILENO), libc::getpgrp()) }
}

pub fn is_in_front() -> bool {
    let (front, own) = front_and_own_group();
    front == own
}

/// A shell inside takes the terminal for its jobs, and from a namespace it cannot name the group to give it back to.
pub fn reclaim() {
    let (front, own) = front_and_own_group();
    // SAFETY: the calls take no pointers, and signal 0 is not sent.
    unsafe {
        if front > 0 && libc::killpg(front, 0) < 0 {
            libc::tcsetpgrp(libc::STDIN_FILENO, own);
        }
    }
}
