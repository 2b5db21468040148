//! `connect`, `bind` and `listen`. The supervisor borrows the caller's socket and makes the call on it.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, OFlags, fcntl_getfl},
    io::Errno,
    net::{self, AddressFamily, SocketAddrAny, SocketAddrUnix, SocketType, sockopt},
};

use super::{
    broker::Broker,
    checked,
    entries::{done, failed},
    listener::{Outcome, Reply, Stop},
    living::Living,
    publish::Published,
    resolve::{Named, Place, own_path},
    task::Task,
};
use crate::{Access, NAME_PORT, PROXY, Refusal};

/// The C library tries these before the DNS, and does as well without. A name sent there would leave the machine.
const RESOLVERS: &[&str] =
    &["nscd/socket", "resolve/io.systemd.Resolve", "avahi-daemon/socket", "machine/io.systemd.Machine"];

/// Where something inside listens.
#[derive(PartialEq)]
pub enum Endpoint {
    Tcp(SocketAddr),
    File { device: u64, inode: u64 },
    Abstract(Vec<u8>),
}

pub struct Network {
    own: Living<Endpoint>,
    /// The supervisor's listener on the sandbox's loopback, where outbound connections land. Made on first use.
    door: Option<TcpListener>,
    pub published: Published,
}

impl Network {
    pub fn new() -> rustix::io::Result<Self> {
        Ok(Self { own: Living::new()?, door: None, published: Published::new()? })
    }

    /// Gives back the outside ports of servers that have ended.
    pub fn withdraw(&mut self) {
        self.own.forget_closed();
        self.published.retain(|address| self.own.names().any(|own| serves(own, address)));
    }
}

enum Address {
    Internet(SocketAddr),
    File(Named),
    Abstract(Vec<u8>),
    /// Netlink, or the address that undoes a connection.
    Other,
}

impl Broker<'_> {
    pub fn connect(&mut self, task: Task, descriptor: i32, address: u64, length: i32) -> Outcome {
        let socket = task.borrow(descriptor)?;
        let (raw, address) = read_address(task, &socket, address, length)?;
        match address {
            Address::Internet(to) if sockopt::socket_type(&socket)? == SocketType::STREAM => {
                let to = SocketAddr::new(to.ip().to_canonical(), to.port());
                let is_local = to.ip().is_loopback() || to.ip().is_unspecified();
                if is_local && self.network.own.any(|own| serves(own, to)) {
                    return dial(socket, raw, None);
                }
                self.connect_outward(task, socket, to)
            }
            Address::File(named) => {
                let place = self.find(task, &named, 0)?.existing()?;
                if place.kind() != Some(FileType::Socket) {
                    return Err(Errno::CONNREFUSED.into());
                }
                if place.path.starts_with("/run") && RESOLVERS.iter().any(|it| place.path.ends_with(it)) {
                    return Err(Errno::CONNREFUSED.into());
                }
                let endpoint = file_endpoint(&place);
                let is_own = self.network.own.any(|own| Some(own) == endpoint.as_ref());
                let refusal = if is_own { None } else { self.warden.socket(&place.path).err() };
                let file = place.into_handle()?;
                let address = SocketAddrUnix::new(own_path(&file))?;
                match refusal {
                    None => dial(socket, address.into(), Some(file)),
                    Some(_) if is_abandoned(&address) => Err(Errno::CONNREFUSED.into()),
                    Some(refusal) => Err(refusal.into()),
                }
            }
            Address::Abstract(name) if !self.covered.namespaces => {
                let attempt = format!("connect to the socket @{}", String::from_utf8_lossy(&name));
                let endpoint = Endpoint::Abstract(name);
                if !self.network.own.any(|own| *own == endpoint) {
                    let refusal = Refusal::new("sandbox/socket", attempt, "Nothing in the sandbox listens there.", "");
                    return Err(Stop::Refused(Errno::CONNREFUSED, refusal.into()));
                }
                dial(socket, raw, None)
            }
            _ => dial(socket, raw, None),
        }
    }

    /// The caller's socket is connected to the door instead, and the warden gets the other end.
    fn connect_outward(&mut self, task: Task, socket: OwnedFd, to: SocketAddr) -> Outcome {
        if net::getpeername(&socket).is_ok() {
            return dial(socket, to.into(), None);
        }
        self.network.withdraw();
        let to = SocketAddr::new(meant(to.ip()), to.port());
        // A client that waits for its server to come up must see what it would see outside.
        if to.ip().is_loopback() && to != PROXY && to.port() != NAME_PORT && !is_taken(to) {
            return Err(Errno::CONNREFUSED.into());
        }
        let serve = self.warden.connect(to, &self.family.member(task));
        let serve = serve.map_err(|refusal| Stop::Refused(Errno::CONNREFUSED, refusal.into()))?;
        let door = match self.network.door.take() {
            Some(door) => door,
            None => self.open_door()?,
        };
        let door = self.network.door.insert(door);
        let mut entrance = door.local_addr().map_err(failed)?;
        if sockopt::socket_domain(&socket)? == AddressFamily::INET6 {
            _ = sockopt::set_ipv6_v6only(&socket, false);
            entrance.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
        }
        let flags = fcntl_getfl(&socket)?;
        rustix::fs::fcntl_setfl(&socket, flags | OFlags::NONBLOCK)?;
        let started = net::connect(&socket, &entrance);
        rustix::fs::fcntl_setfl(&socket, flags)?;
        started.or_else(|errno| if errno == Errno::INPROGRESS { Ok(()) } else { Err(errno) })?;
        let stream = admit(door, SocketAddr::try_from(net::getsockname(&socket)?)?)?;
        serve(stream);
        // The second call marks the socket as connected.
        _ = net::connect(&socket, &entrance);
        Ok(Reply::Done)
    }

    fn open_door(&self) -> Outcome<TcpListener> {
        let door = self.keeper.socket(AddressFamily::INET)?;
        net::bind(&door, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
        net::listen(&door, 128)?;
        rustix::io::ioctl_fionbio(&door, true)?;
        Ok(door.into())
    }

    pub fn bind(&mut self, task: Task, descriptor: i32, address: u64, length: i32) -> Outcome {
        let socket = task.borrow(descriptor)?;
        let (_, Address::File(named)) = read_address(task, &socket, address, length)? else {
            // Landlock refuses to make a file, should the address be swapped.
            return Ok(Reply::Proceed);
        };
        let place = self.find(task, &named, libc::AT_SYMLINK_NOFOLLOW)?.vacant().map_err(|_| Errno::ADDRINUSE)?;
        self.permit_new(task, Access::Create, &place, false)?;
        // Programs ask a socket for its name, so it is bound by the caller's own words where they lead here too.
        let (folder, name) = place.entry()?;
        let is_plain = named.text.starts_with(b"/") && !place.aliases.iter().any(|alias| alias.starts_with("/proc"));
        rustix::process::fchdir(folder)?;
        let whole = SocketAddrUnix::new(if is_plain { &named.text } else { place.path.as_os_str().as_bytes() });
        net::bind(&socket, &whole.or_else(|_| SocketAddrUnix::new(name))?)?;
        let made = self.find(task, &named, libc::AT_SYMLINK_NOFOLLOW)?;
        done(self.network.own.insert(file_endpoint(&made).ok_or(Errno::NOENT)?, &socket))
    }

    pub fn listen(&mut self, task: Task, descriptor: i32, backlog: i32) -> Outcome {
        let socket = task.borrow(descriptor)?;
        let is_internet = matches!(sockopt::socket_domain(&socket)?, AddressFamily::INET | AddressFamily::INET6);
        if is_internet && !self.covered.namespaces {
            keep_on_loopback(&socket)?;
        }
        net::listen(&socket, backlog)?;
        let name = net::getsockname(&socket)?;
        if let Ok(mut address) = SocketAddr::try_from(name.clone()) {
            let both = address.is_ipv6() && address.ip().is_unspecified() && !sockopt::ipv6_v6only(&socket)?;
            address.set_ip(address.ip().to_canonical());
            self.network.withdraw();
            // A file is in the set once for each descriptor number.
            let twin = both.then(|| socket.try_clone()).transpose().map_err(failed)?;
            let twin = twin.iter().map(|twin| ((Ipv4Addr::UNSPECIFIED, address.port()).into(), twin));
            for (address, socket) in twin.chain([(address, &socket)]) {
                self.network.own.insert(Endpoint::Tcp(address), socket)?;
                if self.covered.namespaces {
                    _ = self.network.published.add(address);
                }
            }
        } else if let Some(name) = SocketAddrUnix::try_from(name)?.abstract_name() {
            self.network.own.insert(Endpoint::Abstract(name.to_vec()), &socket)?;
        }
        Ok(Reply::Done)
    }
}

fn read_address(task: Task, socket: &OwnedFd, address: u64, length: i32) -> Outcome<(SocketAddrAny, Address)> {
    const FAMILY: usize = size_of::<libc::sa_family_t>();
    let mut storage = [0u64; size_of::<libc::sockaddr_storage>() / 8];
    let length = usize::try_from(length).ok().filter(|n| (FAMILY..=size_of_val(&storage)).contains(n));
    let bytes = task.bytes(address, length.ok_or(Errno::INVAL)?)?;
    // SAFETY: `storage` is aligned for any address, and is at least as long as `bytes`.
    let raw = unsafe {
        std::ptr::copy_nonoverlapping(bytes.as_ptr(), storage.as_mut_ptr().cast(), bytes.len());
        SocketAddrAny::read(storage.as_ptr().cast(), bytes.len() as u32)
    };
    let address = match (raw.address_family(), &bytes[FAMILY..]) {
        (AddressFamily::INET, rest) if rest.len() < 14 => return Err(Errno::INVAL.into()),
        (AddressFamily::INET6, rest) if rest.len() < 26 => return Err(Errno::INVAL.into()),
        (AddressFamily::INET | AddressFamily::INET6, _) => Address::Internet(raw.clone().try_into()?),
        (AddressFamily::UNIX, _) if sockopt::socket_domain(socket)? != AddressFamily::UNIX => Address::Other,
        (AddressFamily::UNIX, [0, name @ ..]) => Address::Abstract(name.to_vec()),
        (AddressFamily::UNIX, name @ [_, ..]) => {
            let text = name[..memchr::memchr(0, name).unwrap_or(name.len())].to_vec();
            Address::File(Named { from: libc::AT_FDCWD, text })
        }
        _ => Address::Other,
    };
    Ok((raw, address))
}

/// `pinned` is the socket's file, which the address names by its descriptor.
fn dial(socket: OwnedFd, to: SocketAddrAny, pinned: Option<OwnedFd>) -> Outcome {
    // Always on its own thread: the caller could make the socket block at any moment.
    Ok(Reply::Later(Box::new(move |_| {
        let connected = net::connect(&socket, &to);
        drop(pinned);
        connected.map(|()| Reply::Done)
    })))
}

/// A connection to no address in particular goes to loopback.
fn meant(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    }
}

fn serves(own: &Endpoint, to: SocketAddr) -> bool {
    let (Endpoint::Tcp(own), meant) = (own, meant(to.ip())) else { return false };
    own.port() == to.port() && (own.ip() == meant || own.ip().is_unspecified() && own.is_ipv4() == to.is_ipv4())
}

fn file_endpoint(place: &Place) -> Option<Endpoint> {
    place.stat.map(|stat| Endpoint::File { device: stat.st_dev, inode: stat.st_ino })
}

/// Does something outside listen there? It is found out without connecting.
fn is_taken(address: SocketAddr) -> bool {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let bound = net::socket_with(family, SocketType::STREAM, net::SocketFlags::CLOEXEC, None).and_then(|probe| {
        sockopt::set_socket_reuseaddr(&probe, true)?;
        net::bind(&probe, &address)
    });
    matches!(bound, Err(Errno::ADDRINUSE | Errno::ACCESS))
}

/// A program that finds a dead socket removes it. A datagram socket can ask without the listener ever hearing of it.
fn is_abandoned(address: &SocketAddrUnix) -> bool {
    let probe = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, net::SocketFlags::CLOEXEC, None);
    probe.and_then(|probe| net::connect(probe, address)) == Err(Errno::CONNREFUSED)
}

/// Accepts the connection from `expected`, and drops any stranger's.
fn admit(door: &TcpListener, expected: SocketAddr) -> Outcome<TcpStream> {
    loop {
        match door.accept() {
            Ok((stream, peer)) if (peer.ip(), peer.port()) == (expected.ip().to_canonical(), expected.port()) => {
                return Ok(stream);
            }
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let patience = Timespec::try_from(Duration::from_secs(1)).ok();
                if poll(&mut [PollFd::new(door, PollFlags::IN)], patience.as_ref())? == 0 {
                    return Err(Errno::TIMEDOUT.into());
                }
            }
            Err(error) => return Err(failed(error)),
        }
    }
}

/// A listener on every address would let the network in. Only a privileged process can undo this.
fn keep_on_loopback(socket: &OwnedFd) -> Outcome<()> {
    let (mut device, mut length) = ([0u8; libc::IFNAMSIZ], libc::IFNAMSIZ as libc::socklen_t);
    let (socket, level, option) = (socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_BINDTODEVICE);
    // SAFETY: each pointer comes with the length of what it points to.
    unsafe {
        checked(libc::getsockopt(socket, level, option, device.as_mut_ptr().cast(), &mut length))?;
        if !device.starts_with(b"lo\0") {
            checked(libc::setsockopt(socket, level, option, c"lo".as_ptr().cast(), 3))?;
        }
    }
    Ok(())
}

/// Readies this process to carry the sandbox's connections. What was forked before is not affected.
pub fn prepare_supervisor() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    // A static program that loads the system's name service modules can crash, and these two are built in.
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: both are constant strings, and no name has been looked up yet.
        ONCE.call_once(|| _ = unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) });
    }
}
