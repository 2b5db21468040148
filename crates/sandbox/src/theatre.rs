//! A root of its own, in memory, from which nothing real can be changed.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io, net::Ipv4Addr, net::UdpSocket, os::fd::AsRawFd, ptr::null};

use crate::isolate::{check, cover, enter};

/// Where the new root is put together. Nothing that is lent to it lives there.
const SITE: &str = "/sys";
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];

/// A root that is being built. The real one is still visible.
pub struct Theatre(());

fn c(path: impl AsRef<Path>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_os_str().as_bytes())?)
}

impl Theatre {
    /// Goes on as the first process of new namespaces, which end with it. The caller must have one thread.
    pub fn begin() -> io::Result<Self> {
        enter()?;
        // SAFETY: there is one thread, so the child may go on as usual. The parent only waits, and exits.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            check(libc::unshare(libc::CLONE_NEWPID | libc::CLONE_NEWIPC))?;
            let child = libc::fork();
            check(child)?;
            if child > 0 {
                let mut status = 0;
                libc::waitpid(child, &mut status, 0);
                libc::_exit(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 2 });
            }
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            // Without a terminal, nothing can type into the person's.
            libc::setsid();
            check(libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_PRIVATE, null()))?;
        }
        cover(Path::new(SITE))?;
        Ok(Theatre(()))
    }

    /// Where `path` of the new root is, until it opens.
    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        Path::new(SITE).join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    /// Shows the real `source` at `path`, read-only.
    pub fn lend(&self, source: &Path, path: &Path) -> io::Result<()> {
        let place = self.at(path);
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        if !place.exists() {
            if source.is_dir() { fs::create_dir(&place) } else { fs::write(&place, "") }?;
        }
        let (source, place) = (c(source)?, c(place)?);
        let read_only =
            libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
        // SAFETY: the strings and the attributes outlive the calls.
        unsafe {
            check(libc::mount(source.as_ptr(), place.as_ptr(), null(), libc::MS_BIND | libc::MS_REC, null()))?;
            let (flags, size) = (libc::AT_RECURSIVE, size_of::<libc::mount_attr>());
            check(libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, place.as_ptr(), flags, &read_only, size) as _)
        }
    }

    /// Makes it the root, and lets go of the real one. Loopback also answers to `address`.
    pub fn open(self, address: Ipv4Addr) -> io::Result<()> {
        for folder in ["proc", "dev/shm", "dev/pts", "tmp", "var/tmp", "run"] {
            fs::create_dir_all(self.at(folder))?;
        }
        DEVICES
            .iter()
            .map(|name| Path::new("/dev").join(name))
            .filter(|it| it.exists())
            .try_for_each(|it| self.lend(&it, &it))?;
        for (name, to) in
            [("fd", "/proc/self/fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("ptmx", "pts/ptmx")]
        {
            std::os::unix::fs::symlink(to, self.at("dev").join(name))?;
        }
        let (processes, terminals) = (c(self.at("proc"))?, c(self.at("dev/pts"))?);
        std::env::set_current_dir(SITE)?;
        let socket = UdpSocket::bind("0.0.0.0:0")?;
        // SAFETY: the strings and the request outlive the calls, and a `sockaddr_in` fits the request's address.
        unsafe {
            check(libc::mount(
                c"proc".as_ptr(),
                processes.as_ptr(),
                c"proc".as_ptr(),
                libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC,
                null(),
            ))?;
            check(libc::mount(
                c"devpts".as_ptr(),
                terminals.as_ptr(),
                c"devpts".as_ptr(),
                0,
                c"ptmxmode=0666".as_ptr().cast(),
            ))?;
            check(libc::syscall(libc::SYS_pivot_root, c".".as_ptr(), c".".as_ptr()) as _)?;
            check(libc::umount2(c".".as_ptr(), libc::MNT_DETACH))?;
            let mut request: libc::ifreq = std::mem::zeroed();
            request.ifr_name[..4].copy_from_slice(&b"lo:1".map(|byte| byte as _));
            let sin_addr = libc::in_addr { s_addr: u32::from(address).to_be() };
            let named = libc::sockaddr_in { sin_family: libc::AF_INET as _, sin_port: 0, sin_addr, sin_zero: [0; 8] };
            (&raw mut request.ifr_ifru).cast::<libc::sockaddr_in>().write(named);
            check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &request))?;
        }
        std::env::set_current_dir("/")
    }
}
