//! HTTP requests, each of which is judged: plain ones, and those to a credential's host.

use std::{convert::Infallible, sync::Arc};

use hardrail_effects::Endpoint;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri, Version,
    body::{Bytes, Incoming},
    client::conn::http1::{self as client, SendRequest},
    ext::ReasonPhrase,
    header::{self, HeaderValue},
    http::{request::Parts, uri::Authority},
    server::conn::http1 as server,
    service::service_fn,
    upgrade::{self, OnUpgrade},
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Mutex,
};

use crate::{
    Failure, LONGEST_HEAD, PATIENCE, Target, Visit, credential,
    dial::{Outside, authority},
    mask::{Mask, Masked},
};

/// These are about one hop. Framing is hyper's, and `Connection` must pass for an upgrade.
const OWN_HOP: [&str; 4] = ["proxy-authorization", "proxy-connection", "keep-alive", "te"];

type Answer = Response<BoxBody<Bytes, hyper::Error>>;

/// How the requests of a connection know their host.
pub enum Route {
    /// Each has a whole URL.
    Door,
    Plain(Target),
    Secure(Target),
}

/// A connection to a server, which is kept for the client's next request.
struct Link {
    to: (Endpoint, bool),
    sender: SendRequest<Incoming>,
    relay: Option<Option<HeaderValue>>,
}

struct Conversation {
    visit: Visit,
    route: Route,
    link: Option<Link>,
    /// One that was made before the first request.
    spare: Option<(Endpoint, Outside)>,
}

impl Visit {
    pub(crate) async fn converse(
        self,
        client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        route: Route,
        spare: Option<(Endpoint, Outside)>,
    ) -> Result<(), Failure> {
        let conversation = Arc::new(Mutex::new(Conversation { visit: self, route, link: None, spare }));
        let service = service_fn(move |request| {
            let conversation = conversation.clone();
            Box::pin(async move {
                let mut conversation = conversation.lock().await;
                Ok::<_, Infallible>(match conversation.forward(request).await {
                    Ok(answer) => answer,
                    Err(failure) => complaint(&conversation.visit.report(failure).await),
                })
            })
        });
        let mut server = server::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_header_size(LONGEST_HEAD);
        server.preserve_header_case(true).auto_date_header(false).half_close(true);
        server.serve_connection(TokioIo::new(client), service).with_upgrades().await.map_err(|_| Failure::Broken)
    }
}

impl Conversation {
    async fn forward(&mut self, mut request: Request<Incoming>) -> Result<Answer, Failure> {
        let upgrade = upgrade::on(&mut request);
        let (mut head, body) = request.into_parts();
        let (to, is_secure) = self.destination(&head)?;
        head.uri = head.uri.path_and_query().cloned().map_or(Uri::from_static("/"), Uri::from);
        OWN_HOP.iter().for_each(|name| _ = head.headers.remove(*name));
        let (proxy, mut mask) = (self.visit.proxy.clone(), Mask::default());
        let credentials = proxy.credentials_for(&to);
        let used = credential::broker(&credentials, &mut head, (&to, is_secure), &mut mask)?;
        // After any other upgrade, requests could be sent that nobody reads.
        let is_websocket = head.headers.get_all(header::UPGRADE).iter().all(|it| is(it, "websocket"));
        if !is_websocket && (!credentials.is_empty() || !to.is_loopback()) {
            head.headers.remove(header::UPGRADE);
        }
        let mut link = self.link(&to, is_secure).await?;
        if !credentials.is_empty() {
            let line = format!("{} {}", head.method, head.uri.path());
            self.visit.judge.passed(&to, Some(&line), &used.join(", "))?;
        }
        if let Some(login) = &link.relay {
            let url = format!("http://{}{}", authority(&to), head.uri);
            head.uri = url.parse().map_err(|_| Failure::Malformed("the path cannot be read"))?;
            head.headers.extend(login.clone().map(|login| (header::PROXY_AUTHORIZATION, login)));
        }
        let answer = link.sender.send_request(Request::from_parts(head, body)).await;
        let mut answer = answer.map_err(|error| Failure::unreachable(&to, &error))?;
        self.link = Some(link);
        if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
            tokio::spawn(splice(upgrade, upgrade::on(&mut answer), mask.clone()));
        }
        if mask.is_empty() {
            return Ok(answer.map(BodyExt::boxed));
        } else if is_compressed(answer.headers()) {
            let why = "its answer is compressed against our request, so the credential could not be masked in it";
            return Err(Failure::Unreachable(to, why.into()));
        }
        mask.cover_headers(answer.headers_mut());
        answer.extensions_mut().remove::<ReasonPhrase>();
        Ok(answer.map(|body| Masked(Some(body), mask).boxed()))
    }

    /// The host, and whether it is spoken to over TLS.
    fn destination(&self, head: &Parts) -> Result<(Endpoint, bool), Failure> {
        let (target, is_secure) = match (&self.route, head.uri.host(), head.uri.scheme_str()) {
            _ if head.method == Method::CONNECT => return Err(Failure::Malformed("CONNECT must come first")),
            (Route::Plain(target), ..) => (target.clone(), false),
            (Route::Secure(target), ..) => (target.clone(), true),
            (Route::Door, Some(host), Some(scheme @ ("http" | "https"))) => {
                let port = head.uri.port_u16().unwrap_or(if scheme == "http" { 80 } else { 443 });
                (self.visit.admit(host, port)?, scheme == "https")
            }
            (Route::Door, ..) => return Err(Failure::Malformed("a proxy needs a whole http:// URL")),
        };
        let mut hosts = head.headers.get_all(header::HOST).iter().map(|it| Authority::try_from(it.as_bytes()).ok());
        let to = match (hosts.next(), hosts.next()) {
            (Some(Some(host)), None) if !host.as_str().contains('@') => self.visit.agree(&target, host.host())?,
            (None, _) if head.version == Version::HTTP_10 => target.endpoint,
            _ => return Err(Failure::Malformed("it needs one Host header")),
        };
        Ok((to, is_secure))
    }

    async fn link(&mut self, to: &Endpoint, is_secure: bool) -> Result<Link, Failure> {
        let key = (to.clone(), is_secure);
        if let Some(mut link) = self.link.take().filter(|link| link.to == key)
            && link.sender.ready().await.is_ok()
        {
            return Ok(link);
        }
        let Outside { stream, relay } = match self.spare.take() {
            Some((spare, outside)) if spare == *to && is_waiting(&outside) => outside,
            _ => self.visit.dial(to, !is_secure).await?,
        };
        let sender = async {
            if !is_secure {
                return greet(stream).await;
            }
            let name = ServerName::try_from(to.host.clone()).map_err(std::io::Error::other)?;
            let connector = Box::pin(self.visit.proxy.authority()?.connector.connect(name, stream));
            greet(tokio::time::timeout(PATIENCE, connector).await??).await
        };
        Ok(Link { to: key, sender: sender.await.map_err(|error| Failure::unreachable(to, &error))?, relay })
    }
}

/// A server hangs up on a connection that stays unused.
fn is_waiting(outside: &Outside) -> bool {
    outside.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
}

async fn greet(server: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> std::io::Result<SendRequest<Incoming>> {
    let handshake = client::Builder::new().preserve_header_case(true).handshake(TokioIo::new(server));
    let (sender, connection) = handshake.await.map_err(std::io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

async fn splice(client: OnUpgrade, server: OnUpgrade, mask: Mask) {
    let Ok((client, server)) = tokio::try_join!(client, server) else { return };
    let [(from_client, to_client), (from_server, to_server)] = [client, server].map(TokioIo::new).map(tokio::io::split);
    _ = tokio::try_join!(Mask::default().copy(from_client, to_server), mask.copy(from_server, to_client));
}

fn is(value: &HeaderValue, word: &str) -> bool {
    value.as_bytes().eq_ignore_ascii_case(word.as_bytes())
}

fn is_compressed(headers: &HeaderMap) -> bool {
    let codings = [header::CONTENT_ENCODING, header::TRANSFER_ENCODING].map(|name| headers.get_all(name));
    codings.iter().flatten().any(|it| !is(it, "identity") && !is(it, "chunked"))
}

fn complaint(failure: &Failure) -> Answer {
    let mut answer = Response::new(Full::from(format!("{failure}\n")).map_err(|never| match never {}).boxed());
    *answer.status_mut() = failure.status();
    answer.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    answer
}
