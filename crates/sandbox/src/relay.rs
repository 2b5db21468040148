//! Joins two connections.

use std::{
    io,
    net::{Shutdown, TcpStream},
    thread,
};

/// Copies both ways until both sides have finished.
pub fn relay(one: &TcpStream, other: &TcpStream) {
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        _ = to.set_nodelay(true);
        _ = to.shutdown(if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both });
    };
    thread::scope(|scope| {
        scope.spawn(|| pump(one, other));
        pump(other, one);
    });
}
