//! A server in the sandbox's own network also answers on the machine's loopback, where the person's browser is.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    thread,
};

use rustix::{
    event::epoll,
    net::{self, AddressFamily},
};

use super::keeper::Keeper;
use crate::relay::relay;

pub struct Published {
    knocks: OwnedFd,
    /// Each has the same address outside as the server that it leads to has inside.
    fronts: Vec<(SocketAddr, TcpListener)>,
}

impl Published {
    pub fn new() -> rustix::io::Result<Self> {
        Ok(Self { knocks: epoll::create(epoll::CreateFlags::CLOEXEC)?, fronts: Vec::new() })
    }

    /// Readable when a connection waits.
    pub fn knocks(&self) -> BorrowedFd<'_> {
        self.knocks.as_fd()
    }

    /// If the port is taken outside, the server is reached from inside only.
    pub fn add(&mut self, mut address: SocketAddr) -> io::Result<()> {
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        if address.ip().is_loopback() {
            let front = TcpListener::bind(address)?;
            front.set_nonblocking(true)?;
            epoll::add(&self.knocks, &front, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
            self.fronts.push((address, front));
        }
        Ok(())
    }

    pub fn retain(&mut self, mut is_served: impl FnMut(SocketAddr) -> bool) {
        self.fronts.retain(|(address, _)| is_served(*address));
    }

    pub fn admit(&self, keeper: &Keeper) {
        for &(address, ref front) in &self.fronts {
            let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
            let Ok((visitor, _)) = front.accept() else { continue };
            let Ok(socket) = keeper.socket(family) else { continue };
            let lead_in = move || net::connect(&socket, &address).map(|()| relay(&visitor, &socket.into()));
            _ = thread::Builder::new().spawn(lead_in);
        }
    }
}
