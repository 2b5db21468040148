//! The keeper: the process between the supervisor and the command. It owns the namespaces, adopts orphans, and kills
//! everything inside when the command ends or the supervisor dies.
//!
//! It is a copy of a process that may have had threads, so nothing that runs in it allocates or takes a lock.

use std::{
    ffi::{CStr, CString, OsStr},
    fs,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    ptr,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{CWD, Mode, OFlags},
    io::{Errno, Result},
    mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags},
    net::{self, AddressFamily, SocketFlags, SocketType},
    process::{self, Pid, Signal, WaitOptions},
    thread::{self, CapabilitySet, CapabilitySets},
};

use super::{checked, task::Task, terminal::Signals};
use crate::Plan;

/// What passes between the supervisor and the keeper, each with a number and at most one path and one descriptor.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Word {
    /// With the keeper's id outside.
    Prepare,
    Mask,
    Unmask,
    Socket,
    /// With the index of the filter.
    Start,
    Signal,
    /// Answers an order, with an error number or 0.
    Obeyed,
    Listening,
    /// These two come with an error number.
    Unconfined,
    Unstarted,
    /// With a wait status.
    Stopped,
    Ended,
}

#[rustfmt::skip]
const WORDS: [Word; 12] = {
    use Word::*;
    [Prepare, Mask, Unmask, Socket, Start, Signal, Obeyed, Listening, Unconfined, Unstarted, Stopped, Ended]
};

pub struct Message {
    pub word: Word,
    pub number: i32,
    pub file: Option<OwnedFd>,
}

/// Everything that the keeper and the command need, made ready beforehand.
pub struct Kit {
    program: CString,
    directory: CString,
    /// Owns what the two lists point to.
    _strings: [Vec<CString>; 2],
    lists: [Vec<*const libc::c_char>; 2],
    stdio: [Option<OwnedFd>; 3],
    ruleset: OwnedFd,
    signal_mask: libc::sigset_t,
}

impl Kit {
    pub fn new(plan: &mut Plan, ruleset: OwnedFd, signal_mask: libc::sigset_t) -> io::Result<Self> {
        let text = |text: &OsStr| CString::new(text.as_bytes());
        let variable =
            |(name, value): &(_, _)| text(&[name, value].map(std::ffi::OsString::as_os_str).join("=".as_ref()));
        let strings: [Vec<CString>; 2] = [
            plan.arguments.iter().map(|argument| text(argument)).collect::<std::result::Result<_, _>>()?,
            plan.environment.iter().map(variable).collect::<std::result::Result<_, _>>()?,
        ];
        let lists = strings.each_ref().map(|list| list.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect());
        let (program, directory) = (text(plan.program.as_os_str())?, text(plan.directory.as_os_str())?);
        let stdio = std::mem::take(&mut plan.stdio);
        Ok(Self { program, directory, _strings: strings, lists, stdio, ruleset, signal_mask })
    }
}

/// The supervisor's hold on the keeper. Dropping it ends the keeper, and so everything inside.
pub struct Keeper {
    pub task: Task,
    orders: OwnedFd,
    pub events: OwnedFd,
}

impl Keeper {
    /// The keeper also holds `lingering`, whose last close is slow, until nobody is waiting for it.
    pub fn start(
        kit: &Kit,
        filters: &[Vec<libc::sock_filter>],
        namespaces: bool,
        lingering: Option<BorrowedFd>,
    ) -> io::Result<Self> {
        use libc::{CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWUSER};
        let pair = || net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None);
        let ((orders, their_orders), (events, their_events)) = (pair()?, pair()?);
        let flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC;
        let Some(child) = fork(if namespaces { flags } else { 0 })? else {
            let inside = Inside { kit, filters, namespaces, orders: their_orders, events: their_events };
            inside.keep(lingering)
        };
        drop((their_orders, their_events));
        let keeper = Self { task: Task(child.as_raw_pid().unsigned_abs()), orders, events };
        if namespaces {
            keeper.map_ids()?;
        }
        keeper.order(Word::Prepare, child.as_raw_pid(), Path::new(""))?;
        Ok(keeper)
    }

    /// Everyone keeps their id. Root may map all of them, and so goes on seeing whose files are whose.
    fn map_ids(&self) -> io::Result<()> {
        let write = |file, text: String| fs::write(self.task.entry(file), text);
        write("setgroups", "deny".into())?;
        for (file, id) in [("uid_map", process::geteuid().as_raw()), ("gid_map", process::getegid().as_raw())] {
            if !process::geteuid().is_root() || write(file, format!("0 0 {}", u32::MAX)).is_err() {
                write(file, format!("{id} {id} 1"))?;
            }
        }
        Ok(())
    }

    pub fn mask(&self, file: &Path) -> Result<()> {
        self.order(Word::Mask, 0, file).map(drop)
    }

    pub fn unmask(&self, file: &Path) -> Result<()> {
        self.order(Word::Unmask, 0, file).map(drop)
    }

    /// A TCP socket on the sandbox's network.
    pub fn socket(&self, family: AddressFamily) -> Result<OwnedFd> {
        self.order(Word::Socket, family.as_raw().into(), Path::new(""))?.ok_or(Errno::MFILE)
    }

    /// For the orders that get no answer.
    pub fn tell(&self, word: Word, number: i32) -> Result<()> {
        send(&self.orders, word, number, b"", None)
    }

    pub fn event(&self) -> Result<Message> {
        receive(&self.events, &mut [])
    }

    /// Has everything inside killed.
    pub fn dismiss(&self) {
        _ = net::shutdown(&self.orders, net::Shutdown::Write);
    }

    fn order(&self, word: Word, number: i32, path: &Path) -> Result<Option<OwnedFd>> {
        send(&self.orders, word, number, path.as_os_str().as_bytes(), None)?;
        match receive(&self.orders, &mut [])? {
            Message { number: 0, file, .. } => Ok(file),
            Message { number, .. } => Err(Errno::from_raw_os_error(number)),
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.dismiss();
        // Taking the namespaces down is slow, and nothing depends on it.
        let pid = self.task.pid().ok();
        _ = std::thread::Builder::new().spawn(move || pid.map(|pid| process::waitpid(Some(pid), WaitOptions::empty())));
    }
}

struct Inside<'a> {
    kit: &'a Kit,
    filters: &'a [Vec<libc::sock_filter>],
    namespaces: bool,
    orders: OwnedFd,
    events: OwnedFd,
}

impl Inside<'_> {
    fn keep(self, lingering: Option<BorrowedFd>) -> ! {
        // A copy of the supervisor's end of a channel would hide its death, and a copy of a pipe would hold it open.
        let stdio = self.kit.stdio.each_ref().map(|file| file.as_ref().map(AsFd::as_fd));
        let own = [self.orders.as_fd(), self.events.as_fd(), self.kit.ruleset.as_fd()].map(Some);
        close_all_but([own[0], own[1], own[2], stdio[0], stdio[1], stdio[2], lingering]);
        let ended = Signals::block_all().and_then(|children| self.obey(&children));
        self.kill_all();
        if let Ok(status) = ended {
            _ = send(&self.events, Word::Ended, status, b"", None);
            while receive(&self.orders, &mut []).is_ok()
                && send(&self.orders, Word::Obeyed, libc::ESRCH, b"", None).is_ok()
            {}
        }
        exit()
    }

    /// Returns the command's wait status.
    fn obey(&self, children: &Signals) -> Result<i32> {
        let (mut cover, mut command) = (None, None);
        loop {
            let mut sources = [PollFd::new(&self.orders, PollFlags::IN), PollFd::new(children, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
            if !sources[1].revents().is_empty() {
                children.next()?;
                while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                    match (Some(pid) == command, status.stopped()) {
                        (true, true) => send(&self.events, Word::Stopped, status.as_raw(), b"", None)?,
                        (true, false) => return Ok(status.as_raw()),
                        (false, _) => {}
                    }
                }
                continue;
            }
            let mut path = [0; libc::PATH_MAX as usize + 1];
            let order = receive(&self.orders, &mut path[..libc::PATH_MAX as usize])?;
            let path = CStr::from_bytes_until_nul(&path).map_err(|_| Errno::INVAL)?;
            let result = match order.word {
                Word::Prepare => self.prepare(order.number).map(|made| cover = made).map(|()| None),
                Word::Mask => cover.as_ref().ok_or(Errno::INVAL).and_then(|cover| mask(cover, path)).map(|()| None),
                Word::Unmask => unmask(path).map(|()| None),
                Word::Socket => {
                    let family = AddressFamily::from_raw(order.number as _);
                    net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None).map(Some)
                }
                Word::Start => {
                    command = Some(self.spawn(self.filters.get(order.number as usize).ok_or(Errno::INVAL)?)?);
                    continue;
                }
                _ => {
                    // SAFETY: the call takes no pointers.
                    command.map(|pid| unsafe { libc::kill(pid.as_raw_pid(), order.number) });
                    continue;
                }
            };
            let number = result.as_ref().map_or_else(|errno| errno.raw_os_error(), |_| 0);
            send(&self.orders, Word::Obeyed, number, b"", result.ok().flatten().as_ref())?;
        }
    }

    /// With namespaces, returns the file that masks are made from. Ubuntu lets them be made, and fails here.
    fn prepare(&self, outer_id: i32) -> Result<Option<OwnedFd>> {
        if !self.namespaces {
            process::set_child_subreaper(Some(process::getpid()))?;
            return own_children().map(|_| None);
        }
        mount::mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        let inert = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        // Under the new `/proc`, where no path leads.
        mount::mount(c"hardrail", c"/proc", c"tmpfs", inert, None)?;
        let flags = OFlags::CREATE | OFlags::CLOEXEC;
        let cover = rustix::fs::open(c"/proc/unreadable", flags, Mode::empty())?;
        mount::mount(c"proc", c"/proc", c"proc", inert, None)?;
        // Programs name files after their id. Were the command always 2, two runs would share those.
        let last_id =
            rustix::fs::open(c"/proc/sys/kernel/ns_last_pid", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
        _ = last_id.and_then(|file| rustix::io::write(file, rustix::path::DecInt::new(outer_id - 1).as_bytes()));
        crate::isolate::raise_loopback().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        Ok(Some(cover))
    }

    fn spawn(&self, filter: &[libc::sock_filter]) -> Result<Pid> {
        let Some(pid) = fork(0)? else {
            let (word, errno) = match self.confine(filter) {
                Ok(()) => (Word::Unstarted, self.execute()),
                Err(errno) => (Word::Unconfined, errno),
            };
            _ = send(&self.events, word, errno.raw_os_error(), b"", None);
            exit()
        };
        for descriptor in (0..3).chain(self.kit.stdio.iter().flatten().map(AsRawFd::as_raw_fd)) {
            // SAFETY: the keeper uses none of them again, and never drops the kit.
            unsafe { libc::close(descriptor) };
        }
        Ok(pid)
    }

    fn confine(&self, filter: &[libc::sock_filter]) -> Result<()> {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        for (target, file) in (0..).zip(&self.kit.stdio) {
            // SAFETY: the standard descriptors are nobody's `OwnedFd`.
            file.as_ref().map(|file| checked(unsafe { libc::dup2(file.as_raw_fd(), target) })).transpose()?;
        }
        thread::set_no_new_privs(true)?;
        shed_privileges()?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
        // Once a call has been taken up, a signal must not make the caller repeat it.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: `program` describes `filter`, and the second call returns a new descriptor.
        let listener = unsafe {
            checked(libc::syscall(libc::SYS_landlock_restrict_self, self.kit.ruleset.as_raw_fd(), 0))?;
            let listener = checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
            <OwnedFd as std::os::fd::FromRawFd>::from_raw_fd(listener as _)
        };
        send(&self.events, Word::Listening, 0, b"", Some(&listener))
    }

    fn execute(&self) -> Errno {
        let Kit { program, directory, lists: [arguments, environment], signal_mask, .. } = self.kit;
        let failure = process::chdir(directory.as_c_str()).and_then(|()| {
            // SAFETY: the lists end in null, and the kit owns the strings that they point to.
            unsafe {
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                libc::sigprocmask(libc::SIG_SETMASK, signal_mask, ptr::null_mut());
                checked(libc::execve(program.as_ptr(), arguments.as_ptr(), environment.as_ptr()))
            }
        });
        failure.err().unwrap_or(Errno::INVAL)
    }

    /// The children of each child that dies become the keeper's, until there are none.
    fn kill_all(&self) {
        loop {
            if self.namespaces {
                // SAFETY: the call takes no pointers. In the keeper's namespace, "all" is only the sandbox.
                unsafe { libc::kill(-1, libc::SIGKILL) };
            } else {
                let mut list = [0; 4096];
                let length = own_children().and_then(|file| rustix::io::read(file, &mut list)).unwrap_or(0);
                // Only a number that is followed by its space is known to be whole.
                let ids = list[..length].split_inclusive(|byte| *byte == b' ').filter_map(|id| id.strip_suffix(b" "));
                for pid in ids.filter_map(|id| Pid::from_raw(std::str::from_utf8(id).ok()?.parse().ok()?)) {
                    _ = process::kill_process(pid, Signal::KILL);
                }
            }
            if matches!(process::wait(WaitOptions::from_bits_retain(libc::__WALL as _)), Err(Errno::CHILD)) {
                return;
            }
        }
    }
}

/// Root keeps its power over the files that it is allowed to touch, and no other. This affects only the calling thread.
pub fn shed_privileges() -> Result<()> {
    let over_files = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::FSETID;
    let kept = if process::geteuid().is_root() {
        thread::capabilities(None)?.permitted & over_files
    } else {
        CapabilitySet::empty()
    };
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )
}

fn own_children() -> Result<OwnedFd> {
    rustix::fs::open(c"/proc/thread-self/children", OFlags::CLOEXEC, Mode::empty())
}

fn mask(cover: &OwnedFd, file: &CStr) -> Result<()> {
    if rustix::fs::lstat(file)?.st_dev == rustix::fs::fstat(cover)?.st_dev {
        return Ok(());
    }
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    mount::move_mount(mount::open_tree(cover, c"", flags)?, c"", CWD, file, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
}

fn unmask(file: &CStr) -> Result<()> {
    match mount::unmount(file, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
        // The mask went with the file that it covered.
        Err(Errno::INVAL) => Ok(()),
        result => result,
    }
}

/// `None` in the child.
fn fork(namespaces: libc::c_int) -> Result<Option<Pid>> {
    // SAFETY: without a stack this is `fork`, less the C library's handlers. See the note at the top of the file.
    let pid =
        checked(unsafe { libc::syscall(libc::SYS_clone, namespaces | libc::SIGCHLD, 0usize, 0usize, 0usize, 0usize) })?;
    Ok(Pid::from_raw(pid as _))
}

fn exit() -> ! {
    // SAFETY: ends the process at once.
    unsafe { libc::_exit(127) }
}

/// Leaves the standard descriptors too.
fn close_all_but<const N: usize>(kept: [Option<BorrowedFd>; N]) {
    let mut kept = kept.map(|file| file.map_or(0, |file| file.as_raw_fd().unsigned_abs()));
    kept.sort_unstable();
    let mut first = 3;
    for next in kept.into_iter().filter(|kept| *kept >= 3).chain([u32::MAX]) {
        // SAFETY: what owns these descriptors belongs to the supervisor, and is never used in this process.
        if next > first && unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) } != 0 {
            exit();
        }
        first = next.saturating_add(1);
    }
}

fn send(channel: &OwnedFd, word: Word, number: i32, path: &[u8], file: Option<&OwnedFd>) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = net::SendAncillaryBuffer::new(&mut space);
    let files = file.map(AsFd::as_fd);
    if files.is_some() {
        control.push(net::SendAncillaryMessage::ScmRights(files.as_slice()));
    }
    let (word, number) = ([word as u8], number.to_ne_bytes());
    let parts = [IoSlice::new(&word), IoSlice::new(&number), IoSlice::new(path)];
    rustix::io::retry_on_intr(|| net::sendmsg(channel, &parts, &mut control, net::SendFlags::NOSIGNAL)).map(drop)
}

fn receive(channel: &OwnedFd, path: &mut [u8]) -> Result<Message> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    let (mut word, mut number) = ([u8::MAX], [0; 4]);
    let mut parts = [IoSliceMut::new(&mut word), IoSliceMut::new(&mut number), IoSliceMut::new(path)];
    rustix::io::retry_on_intr(|| net::recvmsg(channel, &mut parts, &mut control, net::RecvFlags::CMSG_CLOEXEC))?;
    let file = control.drain().find_map(|message| match message {
        net::RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let word = *WORDS.get(usize::from(word[0])).ok_or(Errno::PIPE)?;
    Ok(Message { word, number: i32::from_ne_bytes(number), file })
}
