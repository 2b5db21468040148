//! Which requests get a credential's real value, and how it is put in.

use base64::{Engine, prelude::BASE64_STANDARD};
use hardrail_effects::{Endpoint, Match, glob};
use hardrail_policy::{HostPattern, RequestPattern};
use hardrail_sandbox::Refusal;
use hyper::{
    header::{self, HeaderValue},
    http::request::Parts,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{Failure, mask::Mask};

/// The headers that carry a login. A server may store or show any other.
const CARRIERS: &str = "*auth*|*token*|*key*|*secret*|*credential*|*password*|*session*|cookie";
/// With these, a server does something other than the request line says.
const OVERRIDES: &str = "x-http-method*|x-method-override|x-original-*|x-rewrite-url";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Credential {
    /// As a refusal names it.
    pub rule: String,
    pub stand_in: String,
    /// None if its source gave nothing. The limits hold all the same.
    pub real: Option<String>,
    pub hosts: Vec<HostPattern>,
    /// If there are none, every request.
    pub requests: Vec<RequestPattern>,
}

impl Credential {
    pub(crate) fn is_for(&self, to: &Endpoint) -> bool {
        self.hosts.iter().any(|host| host.parsed.matches(to) == Match::Yes)
    }

    fn permits(&self, request: &Parts) -> bool {
        let (method, path) = (request.method.as_str(), request.uri.path());
        let lists = |path: &str| self.requests.iter().any(|it| it.parsed.matches(method, path));
        let is_overridden = request.headers.keys().any(|name| glob::any(OVERRIDES, name.as_str()))
            || decoded(request.uri.query().unwrap_or_default()).split(['&', ';']).any(|it| it.starts_with("_method="));
        self.requests.is_empty() || !is_overridden && lists(path) && lists(&loosest(path))
    }

    fn refusal(&self, request: &Parts, to: &Endpoint, reason: &str, remedy: &str) -> Failure {
        let attempt = format!("send {} {} to {to}", request.method, request.uri.path());
        Refusal::new(&self.rule, attempt, reason, remedy).into()
    }

    fn outside_limits(&self, request: &Parts, to: &Endpoint) -> Failure {
        let listed: Vec<_> = self.requests.iter().map(|it| it.text.as_str()).collect();
        let remedy = "The user can add to its `requests` in hardrail.toml, then `hardrail trust` and a new run.";
        self.refusal(request, to, &format!("The credential is only for {}.", listed.join(", ")), remedy)
    }

    /// The header's value with the real value in it, if it has the stand-in.
    fn swapped(&self, value: &HeaderValue, mask: &mut Mask) -> Option<HeaderValue> {
        let swap = |text: &str| {
            Some(text.replace(&self.stand_in, self.real.as_ref().filter(|_| text.contains(&self.stand_in))?))
        };
        let text = value.to_str().ok()?;
        let swapped = swap(text).or_else(|| {
            let (scheme, login) = text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
            let login = String::from_utf8(BASE64_STANDARD.decode(login.trim()).ok()?).ok()?;
            let login = BASE64_STANDARD.encode(swap(&login)?);
            mask.add(login.as_bytes());
            Some(format!("{scheme} {login}"))
        });
        swapped?.parse().ok()
    }
}

/// Makes a request to a host of `credentials` ready to be sent. Returns the rules of those that were put in.
pub fn broker<'c>(
    credentials: &[&'c Credential],
    request: &mut Parts,
    (to, is_secure): (&Endpoint, bool),
    mask: &mut Mask,
) -> Result<Vec<&'c str>, Failure> {
    if credentials.iter().any(|it| !it.requests.is_empty()) {
        let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let uri = normal(request.uri.path()) + &query;
        request.uri = uri.parse().map_err(|_| Failure::Malformed("the path cannot be read"))?;
    }
    if let Some(first) = credentials.first().filter(|_| !credentials.iter().any(|it| it.permits(request))) {
        return Err(first.outside_limits(request, to));
    }
    let mut used = Vec::new();
    for credential in credentials {
        let mut is_carried = false;
        for (_, value) in request.headers.iter_mut().filter(|(name, _)| glob::any(CARRIERS, name.as_str())) {
            if let Some(swapped) = credential.swapped(value, mask) {
                (*value, is_carried) = (swapped, true);
            }
        }
        if is_carried && !credential.permits(request) {
            return Err(credential.outside_limits(request, to));
        } else if is_carried && !is_secure && !to.is_loopback() {
            let reason = "The credential goes only over TLS, or to a port of this machine.";
            return Err(credential.refusal(
                request,
                to,
                reason,
                "Use https, or the user can hand the value in with `[sandbox] env`.",
            ));
        }
        used.extend(is_carried.then_some(credential.rule.as_str()));
        for real in credential.real.iter().filter(|real| real.len() >= crate::mask::SHORTEST_SECRET) {
            let in_url = utf8_percent_encode(real, RESERVED).to_string();
            let spellings = [real.clone(), in_url, real.replace('/', "\\/"), BASE64_STANDARD.encode(real)];
            spellings.iter().for_each(|spelling| mask.add(spelling.as_bytes()));
        }
    }
    if !mask.is_empty() {
        // What is compressed cannot be masked.
        request.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        request.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    }
    Ok(used)
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// Without needless escapes, `.`, `..` and empty segments. This is what is judged, and what is sent.
fn normal(path: &str) -> String {
    let unescaped = |piece: &str| match piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
        Some(byte) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
            format!("{}{}", char::from(byte), &piece[2..])
        }
        _ => format!("%{piece}"),
    };
    let mut pieces = path.split('%');
    let path: String = pieces.next().map(str::to_owned).into_iter().chain(pieces.map(unescaped)).collect();
    let normal = hardrail_effects::path::normal(&format!("/{path}"));
    if path.ends_with('/') && normal != "/" { normal + "/" } else { normal }
}

/// As the most lenient server would read it: decoded again and again, with `\` for `/` and without `;parameters`.
fn loosest(path: &str) -> String {
    let path = decoded(&decoded(&decoded(path)));
    let segments = path.split(['/', '\\']).map(|segment| segment.split([';', '\0']).next().unwrap_or_default());
    normal(&segments.collect::<Vec<_>>().join("/"))
}

#[test]
fn a_path_is_judged_as_any_server_could_read_it() {
    let requests = vec!["GET /repos/acme/*".parse().unwrap()];
    let limited = Credential { rule: "r".into(), stand_in: "s".into(), real: None, hosts: Vec::new(), requests };
    let sent = |method: &str, uri: &str| {
        let (mut request, ()) = hyper::Request::builder().method(method).uri(uri).body(()).unwrap().into_parts();
        let to = Endpoint::new("api.test", Some(443));
        broker(&[&limited], &mut request, (&to, true), &mut Mask::default()).ok().map(|_| request.uri.to_string())
    };
    assert_eq!(sent("GET", "//repos/./%61cme/x/../a%2Fb/?q=..").as_deref(), Some("/repos/acme/a%2Fb/?q=.."));
    assert_eq!(sent("DELETE", "/repos/acme/app"), None);
    for tail in ["../x", "%2e%2E/x", "..%2fx", "..%5cx", "..;/x", "%252e%252e/x", "app?_method=DELETE"] {
        assert_eq!(sent("GET", &format!("/repos/acme/{tail}")), None, "{tail}");
    }
}
