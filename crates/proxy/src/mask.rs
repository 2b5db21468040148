//! Takes real values out of what comes back. A mask is as long as what it covers, so every length stays true.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper::{
    HeaderMap,
    body::{Body, Bytes, Frame, Incoming},
    header::HeaderValue,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// A shorter value is a placeholder, and an ordinary word as likely as not.
pub const SHORTEST_SECRET: usize = 8;
/// A message that happens to end as a secret begins is held back this long.
const LULL: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Mask {
    secrets: Vec<Vec<u8>>,
    /// The end of the stream so far, which may be the beginning of a secret.
    held: Vec<u8>,
}

impl Mask {
    pub fn add(&mut self, secret: &[u8]) {
        if secret.len() >= SHORTEST_SECRET && !self.secrets.iter().any(|it| it == secret) {
            self.secrets.push(secret.into());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    pub fn cover(&self, bytes: &mut [u8]) {
        for secret in &self.secrets {
            let found: Vec<_> = memchr::memmem::find_iter(bytes, secret).collect();
            found.into_iter().for_each(|at| bytes[at..at + secret.len()].fill(b'*'));
        }
    }

    pub fn cover_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            self.cover(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
        }
    }

    /// The part of the stream that can be passed on, now that `more` has come.
    fn pass(&mut self, more: &[u8]) -> Vec<u8> {
        let mut bytes = [&self.held, more].concat();
        self.cover(&mut bytes);
        let longest = self.secrets.iter().map(Vec::len).max().unwrap_or(0);
        let begins_secret = |at: &usize| self.secrets.iter().any(|secret| secret.starts_with(&bytes[*at..]));
        let at = (bytes.len().saturating_sub(longest)..bytes.len()).find(begins_secret).unwrap_or(bytes.len());
        self.held = bytes.split_off(at);
        bytes
    }

    /// For a WebSocket, whose messages must not wait for the next.
    pub async fn copy(mut self, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut read = Vec::with_capacity(8 << 10);
        loop {
            read.clear();
            let count = tokio::select! {
                count = from.read_buf(&mut read) => Some(count?),
                () = tokio::time::sleep(LULL), if !self.held.is_empty() => None,
            };
            let bytes = if read.is_empty() { std::mem::take(&mut self.held) } else { self.pass(&read) };
            to.write_all(&bytes).await?;
            to.flush().await?;
            if count == Some(0) {
                return to.shutdown().await;
            }
        }
    }
}

/// A response's body without the secrets, and without trailers.
pub struct Masked(pub Option<Incoming>, pub Mask);

impl Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Masked(body, mask) = &mut *self;
        let Some(incoming) = body else { return Poll::Ready(None) };
        let bytes = match ready!(Pin::new(incoming).poll_frame(context)).transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => mask.pass(&data),
            _ => {
                *body = None;
                std::mem::take(&mut mask.held)
            }
        };
        Poll::Ready(Some(Ok(Frame::data(bytes.into()))))
    }
}

#[test]
fn a_secret_is_masked_wherever_the_stream_is_cut() {
    let (text, mut random) = ("abab-secret ababab-secretabab-secret abab-secre", fastrand::Rng::with_seed(8));
    for _ in 0..2000 {
        let (mut mask, mut rest, mut passed) = (Mask::default(), text.as_bytes(), Vec::new());
        mask.add(b"abab-secret");
        while !rest.is_empty() {
            passed.extend(mask.pass(rest.split_off(..random.usize(1..=rest.len())).unwrap()));
        }
        assert_eq!([passed, mask.held].concat(), text.replace("abab-secret", "***********").as_bytes());
    }
}
