//! The calls that change a file without opening it to write. Landlock has no say in most of them.

use rustix::{
    fs::{self as calls, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags},
    io::{Errno, Result},
};

use super::{
    broker::Broker,
    entries::done,
    listener::Outcome,
    resolve::{Named, own_path},
    task::Task,
};
use crate::Access;

pub enum Change {
    Length(u64),
    Mode(u32),
    Owner(u32, u32),
    Times(Timestamps),
    Attribute { name: Vec<u8>, value: Vec<u8>, flags: i32 },
    NoAttribute(Vec<u8>),
}

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub enum Precision {
    Whole,
    Micro,
    Nano,
}

impl Change {
    pub fn times(task: Task, address: u64, precision: Precision) -> Result<Self> {
        let [read, read_part, written, written_part] = match precision {
            _ if address == 0 => [0, calls::UTIME_NOW, 0, calls::UTIME_NOW],
            Precision::Whole => task.numbers(address).map(|[read, written]| [read, 0, written, 0])?,
            Precision::Micro => {
                task.numbers(address).map(|[a, b, c, d]| [a, b.saturating_mul(1000), c, d.saturating_mul(1000)])?
            }
            Precision::Nano => task.numbers(address)?,
        };
        Ok(Self::Times(Timestamps {
            last_access: Timespec { tv_sec: read, tv_nsec: read_part },
            last_modification: Timespec { tv_sec: written, tv_nsec: written_part },
        }))
    }

    pub fn attribute(task: Task, name: u64, value: u64, length: u64, flags: i32) -> Result<Self> {
        const LONGEST: u64 = 1 << 16;
        if length > LONGEST {
            return Err(Errno::TOOBIG);
        }
        Ok(Self::Attribute { name: task.path(name)?, value: task.bytes(value, length as usize)?, flags })
    }
}

impl Broker<'_> {
    pub fn alter(&mut self, task: Task, named: &Named, flags: i32, change: Change) -> Outcome {
        let place = self.find(task, named, flags)?.existing()?;
        let is_own_terminal = place.path.strip_prefix("/dev/pts").is_ok_and(|name| {
            name.to_str()
                .and_then(|name| name.parse().ok())
                .is_some_and(|number: u32| self.terminals.any(|own| *own == number))
        });
        if !place.is_nameless() && !is_own_terminal {
            let access = if matches!(change, Change::Length(_)) { Access::Change } else { Access::Attributes };
            self.permit_change(task, access, &place)?;
        }
        let kind = place.kind();
        let file = place.into_handle()?;
        done(match change {
            Change::Length(length) if kind == Some(FileType::RegularFile) => {
                let opened = calls::open(own_path(&file), OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
                calls::ftruncate(opened, length)
            }
            Change::Length(_) => Err(if kind == Some(FileType::Directory) { Errno::ISDIR } else { Errno::INVAL }),
            Change::Mode(mode) => calls::chmod(own_path(&file), Mode::from_raw_mode(mode)),
            Change::Owner(user, group) => {
                let given = |id: u32| (id != u32::MAX).then_some(id);
                let (user, group) = (given(user).map(Uid::from_raw), given(group).map(Gid::from_raw));
                calls::chownat(&file, c"", user, group, AtFlags::EMPTY_PATH)
            }
            Change::Times(times) => calls::utimensat(&file, c"", &times, AtFlags::EMPTY_PATH),
            Change::Attribute { name, value, flags } => {
                calls::setxattr(own_path(&file), &name[..], &value, XattrFlags::from_bits_retain(flags as u32))
            }
            Change::NoAttribute(name) => calls::removexattr(own_path(&file), &name[..]),
        })
    }
}
