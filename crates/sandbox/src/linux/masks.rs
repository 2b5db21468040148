//! With namespaces, each unreadable file is covered by a mount, so that most reads need no judging.
//!
//! A mount belongs to a file and not to its name. So a folder is searched again whenever it is opened after a change,
//! and one that holds a mask is watched, in case something outside replaces the file.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{FileType, Mode, OFlags, RawDir, Stat, inotify},
    io::Errno,
};

use super::keeper::Keeper;
use crate::{Access, Anyone, FileRequest, Ruling, Warden};

/// Past these, every read is judged instead.
const MOST_SEARCHED: usize = 300_000;
const MOST_MASKS: usize = 500;

/// The kernel's own, which hold no stored files.
const UNSEARCHED: &[&str] = &["/proc", "/sys"];

pub struct Masks {
    changes: OwnedFd,
    watched: HashMap<i32, PathBuf>,
    masked: HashSet<PathBuf>,
    /// When each folder was last changed, as of its last search.
    searched: HashMap<PathBuf, (u64, i64, u64)>,
}

#[derive(Default)]
struct Found {
    entries: usize,
    folders: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
}

impl Masks {
    pub fn new() -> rustix::io::Result<Self> {
        let changes = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
        Ok(Self { changes, watched: HashMap::new(), masked: HashSet::new(), searched: HashMap::new() })
    }

    pub fn changes(&self) -> BorrowedFd<'_> {
        self.changes.as_fd()
    }

    /// Masks what is hidden at or below each of `tops`. If masks will not do, it returns `None`, having made none.
    pub fn start(mut self, tops: &[PathBuf], warden: &mut dyn Warden, keeper: &Keeper) -> io::Result<Option<Self>> {
        let mut found = Found::default();
        for top in tops {
            match top.canonicalize() {
                Ok(folder) if folder.is_dir() => found.folders.push(folder),
                Ok(_) => found.consider(top, FileType::Symlink, warden),
                Err(_) => {}
            }
        }
        while let Some(folder) = found.folders.pop() {
            self.search(&folder, &mut found, warden);
            if found.entries > MOST_SEARCHED || found.hidden.len() > MOST_MASKS {
                return Ok(None);
            }
        }
        if !warden.may_mask(&found.hidden) {
            return Ok(None);
        }
        self.cover(found.hidden, keeper)?;
        Ok(Some(self))
    }

    /// Before the sandbox gets a descriptor of `folder`.
    pub fn enter(&mut self, folder: &Path, stat: &Stat, warden: &mut dyn Warden, keeper: &Keeper) -> io::Result<()> {
        if self.searched.get(folder) == Some(&version(stat)) {
            return Ok(());
        }
        if self.searched.len() > MOST_SEARCHED {
            self.searched.clear();
        }
        let mut found = Found::default();
        self.search(folder, &mut found, warden);
        self.cover(found.hidden, keeper).inspect_err(|_| _ = self.searched.remove(folder))
    }

    /// The file has become readable: git tracks it now, or another has taken its name.
    pub fn lift(&mut self, file: &Path, keeper: &Keeper) -> rustix::io::Result<()> {
        if !self.masked.is_empty() && self.masked.remove(file) { keeper.unmask(file) } else { Ok(()) }
    }

    pub fn renew(&mut self, warden: &mut dyn Warden, keeper: &Keeper) -> io::Result<()> {
        let (mut found, mut overflowed) = (Found::default(), false);
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.changes, &mut buffer);
        while let Ok(event) = events.next() {
            overflowed |= event.events().contains(inotify::ReadFlags::QUEUE_OVERFLOW);
            if let (Some(folder), Some(name)) = (self.watched.get(&event.wd()), event.file_name()) {
                found.consider(&folder.join(OsStr::from_bytes(name.to_bytes())), FileType::Unknown, warden);
            }
        }
        if overflowed {
            self.watched.clone().values().for_each(|folder| self.search(folder, &mut found, warden));
        }
        self.cover(found.hidden, keeper)
    }

    fn search(&mut self, folder: &Path, found: &mut Found, warden: &mut dyn Warden) {
        if UNSEARCHED.iter().any(|top| folder.starts_with(top)) {
            return;
        }
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(opened) = rustix::fs::open(folder, flags, Mode::empty()) else { return };
        self.searched.extend(rustix::fs::fstat(&opened).map(|stat| (folder.to_owned(), version(&stat))));
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut entries = RawDir::new(&opened, &mut buffer);
        let mut path = folder.to_owned();
        while let Some(Ok(entry)) = entries.next() {
            let name = entry.file_name().to_bytes();
            if name != b"." && name != b".." {
                path.push(OsStr::from_bytes(name));
                found.consider(&path, entry.file_type(), warden);
                path.pop();
            }
        }
    }

    fn cover(&mut self, files: Vec<PathBuf>, keeper: &Keeper) -> io::Result<()> {
        for file in files {
            let folder = file.parent().unwrap_or(&file);
            let arrivals = inotify::WatchFlags::CREATE | inotify::WatchFlags::MOVED_TO;
            match inotify::add_watch(&self.changes, folder, arrivals)
                .and_then(|watch| keeper.mask(&file).map(|()| watch))
            {
                Ok(watch) => _ = self.watched.insert(watch, folder.to_owned()),
                // It has gone, or is out of the sandbox's reach too.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => continue,
                Err(errno) => return Err(io::Error::other(format!("cannot hide {}: {errno}", file.display()))),
            }
            self.masked.insert(file);
        }
        Ok(())
    }
}

impl Found {
    fn consider(&mut self, path: &Path, kind: FileType, warden: &mut dyn Warden) {
        self.entries += 1;
        if kind == FileType::Directory {
            return self.folders.push(path.to_owned());
        }
        let request = FileRequest { access: Access::Mask, path, aliases: &[], is_folder: false };
        if let Ruling::Refuse(_) = warden.file(&request, &Anyone) {
            // Behind a symlink, it is the target that holds the secret.
            self.hidden.extend(path.canonicalize().ok().filter(|target| target.is_file()));
        }
    }
}

fn version(stat: &Stat) -> (u64, i64, u64) {
    (stat.st_ino, stat.st_ctime as _, stat.st_ctime_nsec as _)
}
