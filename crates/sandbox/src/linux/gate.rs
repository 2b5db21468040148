//! `execve`: each start of a program is recorded, so that a verdict can depend on who asks.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use super::{
    broker::Broker,
    listener::{Call, Outcome, Reply},
    resolve::Named,
    task::Task,
};

impl Broker<'_> {
    pub fn execute(&mut self, call: &Call, named: &Named, arguments: u64, _environment: u64, flags: i32) -> Outcome {
        let task = Task(call.thread);
        self.find(task, named, flags)?.existing()?;
        let mut argv = vec![OsString::from_vec(named.text.clone())];
        for index in 1.. {
            match task.numbers(arguments + 8 * index)? {
                [0] => break,
                [address] => argv.push(OsString::from_vec(task.path(address as u64).unwrap_or_default())),
            }
        }
        let process = task.process()?;
        self.umasks.clear();
        self.family.record(process, argv, self.family.launch_of(process));
        Ok(Reply::Proceed)
    }
}
