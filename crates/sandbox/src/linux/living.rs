//! Names for files that the sandbox has open, each good until its file is closed.
//!
//! Holding a socket would keep its port taken. An epoll set holds its members weakly, and lists those that are left.

use std::{
    collections::{HashMap, HashSet},
    os::fd::{AsRawFd, OwnedFd},
};

use rustix::{event::epoll, io::Result};

use super::task::Task;

pub struct Living<Name> {
    set: OwnedFd,
    names: HashMap<u64, Name>,
    serial: u64,
}

impl<Name> Living<Name> {
    pub fn new() -> Result<Self> {
        Ok(Self { set: epoll::create(epoll::CreateFlags::CLOEXEC)?, names: HashMap::new(), serial: 0 })
    }

    pub fn insert(&mut self, name: Name, file: &OwnedFd) -> Result<()> {
        self.serial += 1;
        if self.serial.is_multiple_of(256) {
            self.forget_closed();
        }
        let (serial, nothing) = (epoll::EventData::new_u64(self.serial), epoll::EventFlags::empty());
        epoll::add(&self.set, file, serial, nothing).or_else(|_| epoll::modify(&self.set, file, serial, nothing))?;
        self.names.insert(self.serial, name);
        Ok(())
    }

    pub fn any(&mut self, wanted: impl Fn(&Name) -> bool) -> bool {
        self.names.values().any(&wanted) && {
            self.forget_closed();
            self.names.values().any(&wanted)
        }
    }

    /// Some may be of files that have been closed since `forget_closed`.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.names.values()
    }

    pub fn forget_closed(&mut self) {
        if self.names.is_empty() {
            return;
        }
        let listing = Task(std::process::id()).file(&format!("fdinfo/{}", self.set.as_raw_fd())).unwrap_or_default();
        let serial = |rest: &str| u64::from_str_radix(rest.split_whitespace().next()?, 16).ok();
        let open: HashSet<u64> = String::from_utf8_lossy(&listing).split("data:").skip(1).filter_map(serial).collect();
        self.names.retain(|serial, _| open.contains(serial));
    }
}
