//! A connection to a host that was admitted.

use std::io::{self, Cursor};

use hardrail_effects::Endpoint;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
};

use crate::{
    Failure, Target, Visit,
    dial::Outside,
    hello::{self, Hello},
    http::Route,
    patiently,
};

const BURST: usize = 256 << 10;
/// The TLS alert "access denied".
const DENIED: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];

/// The connection as it was before `read` was taken from it.
pub fn rewound(read: Vec<u8>, client: TcpStream) -> impl AsyncRead + AsyncWrite + Unpin + Send {
    let (from, to) = client.into_split();
    tokio::io::join(Cursor::new(read).chain(from), to)
}

impl Visit {
    pub(crate) async fn caught(self, client: TcpStream, target: Target) -> Result<(), Failure> {
        if target.endpoint.port == Some(80) {
            return Box::pin(self.converse(client, Route::Plain(target), None)).await;
        }
        let outside = self.dial(&target.endpoint, false).await;
        self.tunnel(client, Vec::new(), target, outside).await
    }

    /// `read` is what the client has sent already. No byte of it goes out before the host that it names is agreed.
    pub(crate) async fn tunnel(
        self,
        mut client: TcpStream,
        mut read: Vec<u8>,
        target: Target,
        outside: Result<Outside, Failure>,
    ) -> Result<(), Failure> {
        let port = target.endpoint.port.unwrap_or_default();
        let mut outside = match outside {
            Ok(outside) => outside,
            Err(failure) => return self.disappoint(client, failure).await,
        };
        let (mut ours, mut theirs) = ([0], [0]);
        let client_speaks = !read.is_empty()
            || tokio::select! {
                biased;
                count = client.peek(&mut ours) => count? > 0,
                _ = outside.stream.peek(&mut theirs) => false,
            };
        if !client_speaks {
            return self.greeted(client, outside.stream, &target).await;
        }
        if read.is_empty() {
            hello::more(&mut client, &mut read).await?;
        }
        let to = match hello::sniff(&mut client, &mut read, port).await {
            Ok(Hello::Http) => {
                let spare = Some((target.endpoint.clone(), outside));
                return Box::pin(self.converse(rewound(read, client), Route::Plain(target), spare)).await;
            }
            Ok(Hello::Tls(name)) => name.map_or(Ok(target.endpoint.clone()), |name| self.agree(&target, &name)),
            Ok(Hello::Other) => return Ok(join(client, read, outside.stream).await?),
            Err(failure) => return self.turn_away(client, failure).await,
        };
        let redirected = async {
            let to = to?;
            if to != target.endpoint {
                outside = self.dial(&to, false).await?;
            }
            Ok(to)
        };
        match redirected.await {
            Ok(to) if self.proxy.credentials_for(&to).is_empty() => Ok(join(client, read, outside.stream).await?),
            Ok(to) => Box::pin(self.terminate(client, read, to, outside)).await,
            Err(failure) => {
                self.report(failure).await;
                Ok(client.write_all(&DENIED).await?)
            }
        }
    }

    /// The client believes itself connected, so it is told in its own protocol, if that is HTTP.
    async fn disappoint(&self, mut client: TcpStream, failure: Failure) -> Result<(), Failure> {
        let mut read = Vec::new();
        _ = tokio::time::timeout(hello::MOMENT, hello::more(&mut client, &mut read)).await;
        if memchr::memmem::find(&read, b" HTTP/1.").is_some() {
            return self.turn_away(client, failure).await;
        }
        Err(self.report(failure).await)
    }

    /// The server speaks first, as for SSH or MySQL. A web server does not, so waiting gets no request past the checks.
    async fn greeted(&self, mut client: TcpStream, mut outside: TcpStream, target: &Target) -> Result<(), Failure> {
        let ((mut from_client, to_client), (from_outside, mut to_outside)) = (client.split(), outside.split());
        let outward = async {
            let mut read = Vec::new();
            if hello::more(&mut from_client, &mut read).await.is_ok() {
                match hello::sniff(&mut from_client, &mut read, target.endpoint.port.unwrap_or_default()).await? {
                    Hello::Other => to_outside.write_all(&read).await?,
                    _ => return Err(Failure::Malformed("the server spoke first")),
                }
            }
            Ok(pump(from_client, to_outside).await?)
        };
        tokio::try_join!(outward, async { Ok(pump(from_outside, to_client).await?) }).map(drop)
    }

    async fn terminate(self, client: TcpStream, read: Vec<u8>, to: Endpoint, outside: Outside) -> Result<(), Failure> {
        let client = patiently(self.proxy.authority()?.acceptor(&to.host)?.accept(rewound(read, client))).await?;
        let route = Route::Secure(Target { endpoint: to.clone(), is_guess: false });
        self.converse(client, route, Some((to, outside))).await
    }
}

async fn join(mut client: TcpStream, read: Vec<u8>, mut outside: TcpStream) -> io::Result<()> {
    outside.write_all(&read).await?;
    drop(read);
    let ((from_client, to_client), (from_outside, to_outside)) = (client.split(), outside.split());
    tokio::try_join!(pump(from_client, to_outside), pump(from_outside, to_client)).map(drop)
}

/// It holds a buffer only while bytes flow, so an idle connection costs next to nothing.
async fn pump(from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    loop {
        from.readable().await?;
        let mut burst = Vec::with_capacity(BURST);
        match from.try_read_buf(&mut burst) {
            Ok(0) => return to.shutdown().await,
            Ok(_) => to.write_all(&burst).await?,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
}
