//! The calls that add, remove and move a folder's entries. The supervisor makes each itself.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use libc::AT_SYMLINK_NOFOLLOW;
use rustix::{
    fs::{self as calls, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags},
    io::Errno,
};

use super::{
    broker::Broker,
    listener::{Outcome, Reply, Stop},
    resolve::{Named, Place, own_path},
    task::Task,
};
use crate::{Access, FileRequest, Refusal, Ruling};

/// Files that are reviewed are configuration.
const LARGEST_REVIEWED: u64 = 64 << 20;

impl Broker<'_> {
    pub fn make_folder(&mut self, task: Task, named: &Named, mode: u32) -> Outcome {
        let place = self.find(task, named, AT_SYMLINK_NOFOLLOW)?.vacant()?;
        self.permit_new(task, Access::Create, &place, true)?;
        let (folder, name) = place.entry()?;
        done(calls::mkdirat(folder, name, Mode::from_raw_mode(mode)))
    }

    pub fn make_node(&mut self, task: Task, named: &Named, mode: u32) -> Outcome {
        let kind = match FileType::from_raw_mode(mode) {
            _ if mode & libc::S_IFMT == 0 => FileType::RegularFile,
            kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket) => kind,
            _ => return Err(Errno::PERM.into()),
        };
        let place = self.find(task, named, AT_SYMLINK_NOFOLLOW)?.vacant()?;
        self.permit_new(task, Access::Create, &place, false)?;
        let (folder, name) = place.entry()?;
        done(calls::mknodat(folder, name, kind, Mode::from_raw_mode(mode), 0))
    }

    pub fn symlink(&mut self, task: Task, target: &[u8], named: &Named) -> Outcome {
        let place = self.find(task, named, AT_SYMLINK_NOFOLLOW)?.vacant()?;
        self.permit_new(task, Access::Redirect, &place, false)?;
        let (folder, name) = place.entry()?;
        done(calls::symlinkat(target, folder, name))
    }

    /// The new name opens the same content, so the old one must be open to reading and writing.
    pub fn link(&mut self, task: Task, old: &Named, new: &Named, flags: i32) -> Outcome {
        let old = self.find(task, old, flags)?.existing()?;
        let new = self.find(task, new, AT_SYMLINK_NOFOLLOW)?.vacant()?;
        self.permit(task, Access::Read, &old, false)?;
        // Programs that link to save space take this error as their cue to copy.
        let to_copy =
            |refusal: Option<Refusal>| refusal.map_or(Errno::XDEV.into(), |it| Stop::Refused(Errno::XDEV, it.into()));
        _ = self.ruling(task, Access::Link, &old, false).permits().map_err(to_copy)?;
        self.permit_new(task, arrival(old.kind()), &new, false)?;
        let (folder, name) = new.entry()?;
        done(calls::linkat(CWD, own_path(&old.into_handle()?), folder, name, AtFlags::SYMLINK_FOLLOW))
    }

    pub fn remove(&mut self, task: Task, named: &Named, flags: i32) -> Outcome {
        let place = self.find(task, named, AT_SYMLINK_NOFOLLOW)?.existing()?;
        self.permit_change(task, Access::Remove, &place)?;
        let (folder, name) = place.entry()?;
        done(calls::unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32)))
    }

    pub fn rename(&mut self, task: Task, old: &Named, new: &Named, flags: u32) -> Outcome {
        let flags = RenameFlags::from_bits_retain(flags);
        let old = self.find(task, old, AT_SYMLINK_NOFOLLOW)?.existing()?;
        let new = self.find(task, new, AT_SYMLINK_NOFOLLOW)?;
        if flags.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::PERM.into());
        }
        if flags.contains(RenameFlags::NOREPLACE) && new.stat.is_some() {
            return Err(Errno::EXIST.into());
        }
        self.permit_departure(task, &old, &new)?;
        let exchange = flags.contains(RenameFlags::EXCHANGE);
        if exchange {
            self.permit_departure(task, &new, &old)?;
            self.permit(task, arrival(new.kind()), &old, new.is_folder())?;
        }
        let replaces_file = new.kind() == Some(FileType::RegularFile) && old.kind() == new.kind();
        if new.stat.is_some() && !replaces_file {
            self.permit_change(task, Access::Remove, &new)?;
        }
        let access = if replaces_file { Access::Change } else { arrival(old.kind()) };
        match self.ruling(task, access, &new, old.is_folder()) {
            Ruling::Review(_) if !exchange && old.kind() == Some(FileType::RegularFile) => {
                return self.replace_reviewed(&old, &new);
            }
            ruling => _ = ruling.permits()?,
        }
        let ((old_folder, old_name), (new_folder, new_name)) = (old.entry()?, new.entry()?);
        done(calls::renameat_with(old_folder, old_name, new_folder, new_name, flags))
    }

    /// Moving a folder removes each path in it, and creates another.
    fn permit_departure(&mut self, task: Task, old: &Place, new: &Place) -> Outcome<()> {
        self.permit_change(task, Access::Remove, old)?;
        if !old.is_folder() {
            return self.permit(task, Access::Read, old, false);
        }
        let mut folders = vec![old.path.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).map_err(failed)? {
                let entry = entry.map_err(failed)?;
                let (path, kind) = (entry.path(), entry.file_type().map_err(failed)?);
                let within = path.strip_prefix(&old.path).map_err(|_| Errno::INVAL)?;
                let arrives = if kind.is_symlink() { Access::Redirect } else { Access::Create };
                for (access, end) in [(Access::Remove, old), (Access::Read, old), (arrives, new)] {
                    self.permit_within(task, access, end, within, kind.is_dir())?;
                }
                folders.extend(kind.is_dir().then_some(path));
            }
        }
        Ok(())
    }

    fn permit_within(
        &mut self,
        task: Task,
        access: Access,
        top: &Place,
        within: &Path,
        is_folder: bool,
    ) -> Outcome<()> {
        if access == Access::Read && is_folder {
            return Ok(());
        }
        let aliases: Vec<_> = top.aliases.iter().map(|alias| alias.join(within)).collect();
        let request = FileRequest { access, path: &top.path.join(within), aliases: &aliases, is_folder };
        Ok(self.warden.file(&request, &self.family.member(task)).permits().map(drop)?)
    }

    /// The caller may still hold the draft open, so a copy of what was reviewed is put in place instead.
    fn replace_reviewed(&mut self, draft: &Place, target: &Place) -> Outcome {
        let content = read(draft)?;
        let before = if target.stat.is_some() { read(target)? } else { Vec::new() };
        self.warden.review(&target.path, &before, &content)?;
        let ((draft_folder, draft_name), (folder, name)) = (draft.entry()?, target.entry()?);
        let mode = Mode::from_raw_mode(draft.stat.map_or(0o600, |stat| stat.st_mode));
        calls::unlinkat(draft_folder, draft_name, AtFlags::empty())?;
        let mut copy = File::from(draft.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)?);
        calls::fchmod(&copy, mode)?;
        copy.write_all(&content).map_err(failed)?;
        done(calls::renameat(draft_folder, draft_name, folder, name))
    }

    pub fn permit_new(&mut self, task: Task, access: Access, place: &Place, is_folder: bool) -> Outcome<()> {
        self.permit(task, access, place, is_folder).map_err(|stop| unless_hopeless(stop, place.path.parent()))?;
        self.adopt_umask(task)
    }

    pub fn permit_change(&mut self, task: Task, access: Access, place: &Place) -> Outcome<()> {
        let changed = if access == Access::Remove { place.path.parent() } else { Some(place.path.as_path()) };
        self.permit(task, access, place, place.is_folder()).map_err(|stop| match stop {
            // Its owner can make a read-only file writable.
            stop if place.stat.is_some_and(|stat| stat.st_uid == rustix::process::geteuid().as_raw()) => stop,
            stop => unless_hopeless(stop, changed),
        })
    }
}

/// What would have failed anyway is no refusal, and no grant would help it.
fn unless_hopeless(stop: Stop, changed: Option<&Path>) -> Stop {
    match changed.map(|path| calls::accessat(CWD, path, calls::Access::WRITE_OK, AtFlags::EACCESS)) {
        Some(Err(errno @ (Errno::ACCESS | Errno::ROFS))) => errno.into(),
        _ => stop,
    }
}

fn arrival(kind: Option<FileType>) -> Access {
    if kind == Some(FileType::Symlink) { Access::Redirect } else { Access::Create }
}

fn read(place: &Place) -> Outcome<Vec<u8>> {
    let mut content = Vec::new();
    let file = File::from(place.open(OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())?);
    if file.take(LARGEST_REVIEWED).read_to_end(&mut content).map_err(failed)? as u64 == LARGEST_REVIEWED {
        let attempt = format!("write {}", place.path.display());
        return Err(Refusal::new("sandbox/review", attempt, "It is too large to review.", "").into());
    }
    Ok(content)
}

pub fn done(result: rustix::io::Result<()>) -> Outcome {
    Ok(result.map(|()| Reply::Done)?)
}

pub fn failed(error: io::Error) -> Stop {
    Errno::from_io_error(&error).unwrap_or(Errno::IO).into()
}
