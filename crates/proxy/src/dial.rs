//! Connecting outward. A name is resolved once, and the address that was judged is the one that is connected to.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use hardrail_effects::Endpoint;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::Intercept;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, lookup_host},
    task::JoinSet,
    time::timeout,
};

use crate::{Failure, LONGEST_HEAD, PATIENCE, Visit};

/// How long an address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const SSH: u16 = 22;

pub struct Outside {
    pub stream: TcpStream,
    /// It leads to the company's proxy, which wants whole URLs and perhaps this authorization.
    pub relay: Option<Option<HeaderValue>>,
}

/// Is it of this machine or of a private network, however it is wrapped?
pub fn is_internal(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => {
            // Two clouds serve their machines' credentials from outside the usual ranges.
            let is_platform = matches!(it.octets(), [168, 63, 129, 16] | [192, 0, 0, _]);
            is_platform
                || it.is_private()
                || it.is_link_local()
                || matches!(it.octets(), [0 | 127 | 224.., ..] | [100, 64..128, ..])
        }
        IpAddr::V6(it) => match it.segments() {
            [0x64, 0xff9b, .., high, low] | [0x2002, high, low, ..] => {
                is_internal(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
    }
}

/// As in a URL.
pub fn authority(to: &Endpoint) -> String {
    let port = to.port.unwrap_or_default();
    if to.host.contains(':') { format!("[{}]:{port}", to.host) } else { format!("{}:{port}", to.host) }
}

impl Visit {
    /// `is_plain` says that the connection is for plain HTTP requests, which a company's proxy does not tunnel.
    pub(crate) async fn dial(&self, to: &Endpoint, is_plain: bool) -> Result<Outside, Failure> {
        let late = || Failure::Unreachable(to.clone(), format!("it did not answer in {} s", PATIENCE.as_secs()));
        timeout(PATIENCE, Box::pin(self.reach(to, is_plain))).await.map_err(|_| late())?
    }

    async fn reach(&self, to: &Endpoint, is_plain: bool) -> Result<Outside, Failure> {
        let failed = |error: io::Error| Failure::unreachable(to, &error);
        let url = format!("{}://{}", if is_plain { "http" } else { "https" }, authority(to)).parse().ok();
        let upstream = url.and_then(|url| self.proxy.upstream.intercept(&url)).filter(|_| to.port != Some(SSH));
        // Behind a company's proxy, outside names often cannot be resolved here.
        let found = resolve(to).await.or_else(|error| upstream.as_ref().map(|_| Vec::new()).ok_or(error));
        let (mut addresses, mut refusal) = (found.map_err(failed)?, None);
        addresses.retain(|it| self.judge.admit_address(to, it.ip()).map_err(|it| refusal = Some(it)).is_ok());
        let upstream = upstream.filter(|_| !addresses.iter().any(|it| it.ip().is_loopback()));
        // The company's proxy chooses among the addresses itself, so all must be good.
        if let Some(refusal) = refusal.filter(|_| addresses.is_empty() || upstream.is_some()) {
            return Err(refusal.into());
        }
        let outside = match upstream {
            Some(upstream) => through(&upstream, to, is_plain).await,
            None => first_of(addresses).await.map(|stream| Outside { stream, relay: None }),
        };
        let outside = outside.map_err(failed)?;
        self.judge.passed(to, None, &outside.stream.peer_addr().map_err(failed)?.to_string())?;
        Ok(outside)
    }
}

async fn resolve(to: &Endpoint) -> io::Result<Vec<SocketAddr>> {
    let port = to.port.unwrap_or_default();
    if to.host == "localhost" {
        return Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]);
    }
    Ok(lookup_host((to.host.as_str(), port)).await?.map(|it| (it.ip().to_canonical(), port).into()).collect())
}

async fn first_of(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut addresses, mut attempts) = (addresses.into_iter(), JoinSet::new());
    let mut failure = io::Error::other("it has no address");
    loop {
        addresses.next().map(|address| attempts.spawn(TcpStream::connect(address)));
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
                Err(error) => failure = error,
            },
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}

async fn through(upstream: &Intercept, to: &Endpoint, is_plain: bool) -> io::Result<Outside> {
    let url = upstream.uri();
    let proxy = Endpoint::new(url.host().unwrap_or_default(), url.port_u16().or(Some(80)));
    let failed = |why: &dyn std::fmt::Display| io::Error::other(format!("the upstream proxy {proxy}: {why}"));
    if url.scheme_str() != Some("http") {
        return Err(failed(&"only an http:// proxy can be used"));
    }
    let mut stream = async { first_of(resolve(&proxy).await?).await }.await.map_err(|error| failed(&error))?;
    if is_plain {
        return Ok(Outside { stream, relay: Some(upstream.basic_auth().cloned()) });
    }
    let login = upstream.basic_auth().and_then(|it| it.to_str().ok());
    let login = login.map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default();
    stream.write_all(format!("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{login}\r\n", authority(to)).as_bytes()).await?;
    // By the byte, since what follows the head is the server's.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_HEAD {
        head.push(stream.read_u8().await.map_err(|error| failed(&error))?);
    }
    match String::from_utf8_lossy(&head).split_whitespace().nth(1).and_then(|it| it.parse::<u16>().ok()) {
        Some(200..300) => Ok(Outside { stream, relay: None }),
        status => Err(failed(&format!("it answered {}", status.unwrap_or_default()))),
    }
}

#[test]
fn internal_addresses_are_known_in_every_wrapping() {
    let internal = "127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 224.0.0.1 \
        168.63.129.16 192.0.0.192 \
        :: ::1 ::ffff:10.0.0.1 ::127.0.0.1 fe80::1 fd00:ec2::254 64:ff9b::a9fe:a9fe 2002:7f00:1::";
    for (addresses, expected) in [(internal, true), ("203.0.113.7 172.32.0.1 2001:db8::1 64:ff9b::cb00:7107", false)] {
        addresses.split_whitespace().for_each(|it| assert_eq!(is_internal(it.parse().unwrap()), expected, "{it}"));
    }
}
