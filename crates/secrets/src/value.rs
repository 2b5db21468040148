//! Tells a real secret from a placeholder, a reference or a piece of code.

use crate::position;

/// Long enough not to occur in a random key by chance.
const MADE_UP: &[&str] =
    &["example", "placeholder", "redacted", "changeme", "change_me", "change-me", "replace", "xxxxxx", "0000000000"];

/// What people write where a password would go.
const STAND_IN_PARTS: &[&str] =
    &["your", "dummy", "sample", "fake", "...", "***", "${", "$(", "{{", "%(", "%s", "{}", "process.env", "environ"];
const STAND_INS: &[&str] = &[
    "password",
    "passwd",
    "pass",
    "pwd",
    "secret",
    "token",
    "test",
    "string",
    "true",
    "false",
    "null",
    "none",
    "undefined",
    "required",
    "optional",
    "x-oauth-basic",
];

/// Whether a token of the right format is plainly not random.
pub fn is_made_up(body: &[u8]) -> bool {
    let mut seen = 0_u128;
    body.iter().for_each(|byte| seen |= 1 << (byte & 0x7f));
    let words = body.iter().all(|byte| !byte.is_ascii_digit())
        && (body.iter().all(|byte| !byte.is_ascii_lowercase()) || body.iter().all(|byte| !byte.is_ascii_uppercase()));
    // Sixteen capitals without a digit are a common AWS key; twenty characters of one case are words.
    seen.count_ones() < 7 || (words && body.len() >= 20) || holds(body, MADE_UP)
}

/// Whether a value stands for a secret that is somewhere else.
pub fn is_stand_in(value: &[u8]) -> bool {
    matches!(value, [] | [b'$' | b'<' | b'{' | b'[' | b'%' | b'`' | b'(' | b'*' | b'-' | b'\\', ..])
        || STAND_INS.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
        || value.iter().all(|&byte| byte == value[0])
        || holds(value, MADE_UP)
        || holds(value, STAND_IN_PARTS)
}

pub fn is_location(value: &[u8]) -> bool {
    let folder = matches!(value, [b'/', ..]) && !value.iter().any(u8::is_ascii_uppercase);
    folder
        || ["./", "../", "~/", "/Users/", "C:\\"].iter().any(|start| value.starts_with(start.as_bytes()))
        || position(value, "://").is_some()
}

/// Whether letters and digits alternate as they do in a generated key, and not in `sha256_digest` or `release-2024`.
pub fn looks_random(value: &[u8]) -> bool {
    let case_turns = value.windows(2).filter(|pair| pair[0].is_ascii_uppercase() && pair[1].is_ascii_lowercase());
    let capitals = value.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    let mixed_case = value.len() >= 20 && case_turns.count() >= 4 && capitals * 3 >= value.len();
    let plain = value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.~|".contains(byte));
    let alnum_turns = value
        .windows(2)
        .filter(|pair| pair.iter().all(u8::is_ascii_alphanumeric))
        .filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit())
        .count();
    plain && value.len() >= 12 && (alnum_turns >= 4 || mixed_case)
}

fn holds(value: &[u8], parts: &[&str]) -> bool {
    parts.iter().any(|part| position(value, part).is_some())
}
