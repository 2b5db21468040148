//! Keeps signals inside, where neither Landlock nor a namespace does.

use std::os::fd::AsRawFd;

use rustix::io::Errno;

use super::{
    broker::Broker,
    checked,
    listener::{Outcome, Reply, Stop},
    task::Task,
};
use crate::Refusal;

impl Broker<'_> {
    pub fn kill(&mut self, task: Task, target: i32, signal: i32) -> Outcome {
        let group = match target {
            _ if signal == 0 && target > 0 && !self.covered.signals => return Ok(Reply::Proceed),
            // A namespace hides every outside process, but the caller's own group reaches beyond it.
            1.. | ..0 if self.covered.namespaces => return Ok(Reply::Proceed),
            1.. if signal != 0 => return self.reach(target.unsigned_abs()),
            _ if self.covered.signals => return Ok(Reply::Proceed),
            0 => Some(task.standing()?.group),
            -1 => None,
            _ => Some(target.unsigned_abs()),
        };
        let caller = task.process()?;
        let is_meant = |member: &Task| match group {
            Some(group) => member.standing().is_ok_and(|standing| standing.group == group),
            None => *member != caller,
        };
        let members: Vec<Task> = self.family.members().filter(is_meant).collect();
        for member in &members {
            // SAFETY: the call takes no pointers.
            unsafe { libc::kill(member.0 as _, signal) };
        }
        if members.is_empty() { Err(Errno::SRCH.into()) } else { Ok(Reply::Done) }
    }

    /// For a call that names its target in a register, where it cannot be swapped.
    pub fn reach(&self, target: u32) -> Outcome {
        if target == 0 || self.family.holds(Task(target)) {
            return Ok(Reply::Proceed);
        }
        Task(target).standing()?;
        let reason = "That process is outside the sandbox.";
        let refusal = Refusal::new("sandbox/process", format!("signal process {target}"), reason, "");
        Err(Stop::Refused(Errno::PERM, refusal.into()))
    }

    pub fn signal_through(&self, task: Task, descriptor: i32, signal: i32) -> Outcome {
        let handle = task.borrow(descriptor)?;
        let target = Task(std::process::id()).field(&format!("fdinfo/{}", handle.as_raw_fd()), "Pid:", 10)?;
        self.reach(target.first().copied().filter(|id| *id != 0).ok_or(Errno::SRCH)?)?;
        // SAFETY: the only pointer is null.
        checked(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, handle.as_raw_fd(), signal, 0usize, 0) })?;
        Ok(Reply::Done)
    }
}
