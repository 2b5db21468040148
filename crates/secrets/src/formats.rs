//! Credentials that are known by their issuer's format.

use std::ops::Range;

use crate::{Certainty, Hit, position, run_end, starts_word, value};
use Alphabet::{Alnum, Base32, Base64, Dotted, Hex, Path, Url, Word};

pub struct Format {
    kind: &'static str,
    pub prefix: &'static str,
    body: Body,
}

enum Body {
    /// So many characters, at least and at most.
    Random(Alphabet, u16, u16),
    Jwt,
    Pem,
}

#[derive(Clone, Copy)]
enum Alphabet {
    Hex,
    Base32,
    Alnum,
    Word,
    Url,
    Dotted,
    Path,
    Base64,
}

impl Alphabet {
    fn has(self, byte: u8) -> bool {
        let also: &[u8] = match self {
            Hex => return byte.is_ascii_hexdigit(),
            Base32 => return byte.is_ascii_uppercase() || byte.is_ascii_digit(),
            Alnum => b"",
            Word => b"_",
            Url => b"_-",
            Dotted => b"_-.",
            Path => b"/",
            Base64 => b"+/=",
        };
        byte.is_ascii_alphanumeric() || also.contains(&byte)
    }
}

const fn format(kind: &'static str, prefix: &'static str, alphabet: Alphabet, min: u16, max: u16) -> Format {
    Format { kind, prefix, body: Body::Random(alphabet, min, max) }
}

/// The first that fits wins, so a longer prefix stands before a shorter one.
pub const FORMATS: &[Format] = &[
    Format { kind: "private-key", prefix: "-----BEGIN ", body: Body::Pem },
    Format { kind: "jwt", prefix: "eyJ", body: Body::Jwt },
    format("1password-token", "ops_eyJ", Base64, 200, 2000),
    format("age-key", "AGE-SECRET-KEY-1", Base32, 58, 58),
    format("anthropic-key", "sk-ant-", Url, 32, 250),
    format("atlassian-token", "ATATT3", Url, 100, 300),
    format("aws-access-key", "AKIA", Base32, 16, 16),
    format("aws-access-key", "ASIA", Base32, 16, 16),
    format("azure-storage-key", "AccountKey=", Base64, 88, 88),
    format("buildkite-token", "bkua_", Alnum, 40, 60),
    format("circleci-token", "CCIPAT_", Word, 50, 70),
    format("databricks-token", "dapi", Hex, 32, 32),
    format("digitalocean-token", "doo_v1_", Hex, 64, 64),
    format("digitalocean-token", "dop_v1_", Hex, 64, 64),
    format("docker-token", "dckr_oat_", Url, 27, 40),
    format("docker-token", "dckr_pat_", Url, 27, 40),
    format("doppler-token", "dp.pt.", Alnum, 40, 44),
    format("doppler-token", "dp.st.", Dotted, 40, 90),
    format("figma-token", "figd_", Url, 38, 60),
    format("fly-token", "fo1_", Url, 43, 43),
    format("github-token", "gho_", Alnum, 30, 251),
    format("github-token", "ghp_", Alnum, 30, 251),
    format("github-token", "ghr_", Alnum, 30, 251),
    format("github-token", "ghs_", Alnum, 30, 251),
    format("github-token", "ghu_", Alnum, 30, 251),
    format("github-token", "github_pat_", Word, 50, 244),
    format("gitlab-token", "gldt-", Dotted, 20, 300),
    format("gitlab-token", "glpat-", Dotted, 20, 300),
    format("gitlab-token", "glptt-", Dotted, 20, 300),
    format("gitlab-token", "glrt-", Dotted, 20, 300),
    format("google-api-key", "AIza", Url, 35, 35),
    format("google-client-secret", "GOCSPX-", Url, 28, 28),
    format("google-token", "ya29.", Dotted, 40, 2048),
    format("grafana-token", "glc_", Base64, 32, 400),
    format("grafana-token", "glsa_", Word, 41, 41),
    format("groq-key", "gsk_", Alnum, 48, 56),
    format("heroku-token", "HRKU-", Url, 36, 80),
    format("huggingface-token", "hf_", Alnum, 34, 40),
    format("linear-key", "lin_api_", Alnum, 40, 40),
    format("netlify-token", "nfp_", Alnum, 36, 40),
    format("notion-token", "ntn_", Alnum, 44, 50),
    format("npm-token", "npm_", Alnum, 36, 36),
    format("openai-key", "sk-admin-", Url, 32, 250),
    format("openai-key", "sk-proj-", Url, 32, 250),
    format("openai-key", "sk-svcacct-", Url, 32, 250),
    format("openrouter-key", "sk-or-v1-", Hex, 64, 64),
    format("api-key", "sk-", Alnum, 32, 100),
    format("perplexity-key", "pplx-", Alnum, 48, 48),
    format("planetscale-token", "pscale_pw_", Url, 32, 64),
    format("planetscale-token", "pscale_tkn_", Url, 32, 64),
    format("postman-key", "PMAK-", Url, 59, 59),
    format("pulumi-token", "pul-", Hex, 40, 40),
    format("pypi-token", "pypi-AgE", Url, 50, 1000),
    format("rubygems-key", "rubygems_", Hex, 48, 48),
    format("sendgrid-key", "SG.", Dotted, 66, 66),
    format("sentry-token", "sntryu_", Hex, 64, 64),
    format("shopify-token", "shpat_", Hex, 32, 32),
    format("shopify-token", "shpss_", Hex, 32, 32),
    format("slack-token", "xapp-", Url, 30, 200),
    format("slack-token", "xoxa-", Url, 24, 200),
    format("slack-token", "xoxb-", Url, 24, 200),
    format("slack-token", "xoxe-", Url, 24, 200),
    format("slack-token", "xoxp-", Url, 24, 200),
    format("slack-webhook", "hooks.slack.com/services/", Path, 40, 60),
    format("stripe-key", "rk_live_", Alnum, 20, 247),
    format("stripe-key", "sk_live_", Alnum, 20, 247),
    format("stripe-key", "sk_test_", Alnum, 20, 247),
    format("stripe-webhook-secret", "whsec_", Base64, 32, 64),
    format("supabase-key", "sb_secret_", Url, 30, 60),
    format("supabase-key", "sbp_", Hex, 40, 40),
    format("tailscale-key", "tskey-", Url, 30, 100),
    format("terraform-token", "atlasv1.", Url, 60, 90),
    format("vault-token", "hvb.", Url, 24, 400),
    format("vault-token", "hvs.", Url, 24, 400),
    format("xai-key", "xai-", Alnum, 80, 80),
];

/// How the examples in issuers' own documentation start, where nothing else gives them away.
const DOCUMENTED: &[&str] = &[
    "16C7e42F292c6912E7710c",  // GitHub
    "1B4a2e77838347a7E420ce",  // GitHub
    "4eC39HqLyjWDarjt",        // Stripe
    "BQokikJOvBiI2HlW",        // Stripe
    "Eby8vdM02xNOcqFlqUwJPLl", // the Azure storage emulator
    "SflKxwRJSMeKKF2QT4fwp",   // jwt.io
];

const LONGEST_JWT_HEADER: usize = 512;
const LONGEST_PEM_LABEL: usize = 48;
/// An Ed25519 key, the shortest there is, takes one line of this length.
const PEM_LINE: usize = 64;

/// The credential that starts at `at`.
pub fn token(text: &[u8], at: usize) -> Option<Hit> {
    if !starts_word(text, at) && text[at] != b'-' {
        return None;
    }
    FORMATS.iter().filter(|format| format.prefix.as_bytes()[0] == text[at]).find_map(|format| {
        let from = text[at..].starts_with(format.prefix.as_bytes()).then_some(at + format.prefix.len())?;
        let (span, certainty) = match format.body {
            Body::Random(alphabet, min, max) => {
                let end = random(text, from, alphabet, min.into(), max.into())?;
                (at..end, if is_real(&text[from..end]) { Certainty::Certain } else { return None })
            }
            // Many are public or long expired, and tests are full of them.
            Body::Jwt => (at..jwt(text, from)?, Certainty::Guess),
            Body::Pem => (pem(text, from)?, Certainty::Certain),
        };
        Some(Hit { span, kind: format.kind, certainty })
    })
}

fn random(text: &[u8], from: usize, alphabet: Alphabet, min: usize, max: usize) -> Option<usize> {
    let mut end = run_end(text, from, max + 1, |byte| alphabet.has(byte));
    // The full stop of a sentence.
    end -= usize::from(text[end - 1] == b'.' && end > from);
    let whole = !text.get(end).is_some_and(u8::is_ascii_alphanumeric);
    (whole && (min..=max).contains(&(end - from))).then_some(end)
}

fn is_real(body: &[u8]) -> bool {
    !value::is_made_up(body) && !DOCUMENTED.iter().any(|example| body.starts_with(example.as_bytes()))
}

fn jwt(text: &[u8], from: usize) -> Option<usize> {
    let part = |from, limit| run_end(text, from, limit, |byte| Url.has(byte));
    let header = part(from, LONGEST_JWT_HEADER);
    text[header..].starts_with(b".eyJ").then_some(())?;
    let claims = part(header + 1, usize::MAX);
    let end = part(claims + 1, usize::MAX);
    (text.get(claims) == Some(&b'.') && end - claims > 20 && is_real(&text[claims + 1..end])).then_some(end)
}

/// The body of a private key, also when it is cut off, indented, or inside a string with its line ends escaped.
fn pem(text: &[u8], from: usize) -> Option<Range<usize>> {
    let label = run_end(text, from, LONGEST_PEM_LABEL, |byte| Base32.has(byte) || byte == b' ');
    position(&text[from..label], "PRIVATE KEY")?;
    text[label..].starts_with(b"-----").then_some(())?;
    let mut body: Option<Range<usize>> = None;
    let mut at = label + 5;
    // Between lines there may be quotes and indentation; before the first, headers such as `Proc-Type`.
    while at < text.len()
        && at - body.as_ref().map_or(label, |body| body.end) < if body.is_some() { 40 } else { 200 }
        && !text[at..].starts_with(b"-----")
    {
        let end = run_end(text, at, usize::MAX, |byte| Base64.has(byte));
        let line = &text[at..end];
        match &mut body {
            None if line.len() >= PEM_LINE - 16 && !value::is_made_up(&line[..PEM_LINE - 16]) => body = Some(at..end),
            // A short word is the last line if the end marker follows it.
            Some(body) if line.len() >= 16 || (!line.is_empty() && closes(&text[end..])) => body.end = end,
            _ => {}
        }
        at = if end > at { end } else { at + 1 + usize::from(text[at] == b'\\') };
    }
    body
}

fn closes(rest: &[u8]) -> bool {
    position(&rest[..rest.len().min(48)], "-----END").is_some()
}
