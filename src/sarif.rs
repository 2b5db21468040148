//! SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

const UNSAFE_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

/// `level` is `error`, `warning` or `note`.
pub fn result(rule: &str, level: &str, message: &str, path: &str, line: usize) -> Value {
    let uri = utf8_percent_encode(path, UNSAFE_IN_URI).to_string();
    let place = json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": line.max(1) } });
    json!({ "ruleId": rule, "level": level, "message": { "text": message }, "locations": [{ "physicalLocation": place }] })
}

pub fn log(results: impl Iterator<Item = Value>) -> Value {
    let driver = json!({ "name": "Hardrail", "version": env!("CARGO_PKG_VERSION") });
    json!({ "version": "2.1.0", "runs": [{ "tool": { "driver": driver }, "results": results.collect::<Vec<_>>() }] })
}
