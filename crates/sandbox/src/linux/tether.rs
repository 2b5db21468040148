//! When two threads take turns, the kernel wakes each on an idle processor, which costs more than all that they do.
//! So for such a moment a thread is tied to the supervisor's processor.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::task::Task;

/// The processors that the thread had, if it was tied.
#[must_use]
pub struct Tether(Option<CpuSet>);

/// For the calling thread.
pub const SELF: Task = Task(0);

impl Tether {
    pub fn tie(task: Task) -> Self {
        let (thread, here, mut only_here) = (task.pid().ok(), sched_getcpu(), CpuSet::new());
        let before =
            sched_getaffinity(thread).ok().filter(|all| here < CpuSet::MAX_CPU && all.count() > 1 && all.is_set(here));
        Tether(before.filter(|_| {
            only_here.set(here);
            sched_setaffinity(thread, &only_here).is_ok()
        }))
    }

    pub fn release(self, task: Task) {
        _ = self.0.map(|before| sched_setaffinity(task.pid().ok(), &before));
    }
}
