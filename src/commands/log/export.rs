//! `hardrail log export`.

use std::{env, io::Write, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result, bail};
use hardrail_journal::{Journal, digest, otlp};
use serde_json::json;
use ureq::tls::{RootCerts, TlsConfig};

use crate::{cli::Format, homes::Homes, message, state};

const ATTEMPTS: u32 = 4;
const TIMEOUT: Duration = Duration::from_secs(30);
/// The statuses after which OTLP lets a client try again.
const PASSING: [u16; 4] = [429, 502, 503, 504];

/// Send the records that a collector has not had yet, as OTLP logs over HTTP
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hardrail log export --endpoint http://localhost:4318")]
pub struct Arguments {
    /// The collector. Without a path, /v1/logs is added [default: from the OTEL_EXPORTER_OTLP_* variables]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// A header to send, beside those in OTEL_EXPORTER_OTLP_HEADERS
    #[arg(long, value_name = "NAME=VALUE")]
    header: Vec<String>,
    /// Send everything again, from the first record
    #[arg(long)]
    all: bool,
}

pub fn run(
    arguments: &Arguments,
    homes: &Homes,
    journal: &Journal,
    format: Format,
    out: &mut impl Write,
) -> Result<()> {
    let url = url(arguments)?;
    let mut headers = [pairs("OTEL_EXPORTER_OTLP_HEADERS"), pairs("OTEL_EXPORTER_OTLP_LOGS_HEADERS")].concat();
    for header in &arguments.header {
        let (name, value) = header.split_once(['=', ':']).context("write a header as NAME=VALUE")?;
        headers.push((name.trim().into(), value.trim().into()));
    }
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let own = [
        ("service.name", "hardrail"),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("host.name", host.trim()),
        ("user.name", &env::var("USER").unwrap_or_default()),
    ];
    let given = pairs("OTEL_RESOURCE_ATTRIBUTES");
    let resource: std::collections::BTreeMap<_, _> =
        own.into_iter().chain(given.iter().map(|(key, value)| (key.as_str(), value.as_str()))).collect();
    let resource: Vec<_> = resource.into_iter().filter(|(_, value)| !value.is_empty()).collect();

    let folder = format!("{}/export", homes.state);
    let (_lock, file) = (state::lock(&folder)?, format!("{folder}/{}.json", digest(&[url.as_bytes()])));
    let mut cursor = if arguments.all { None } else { state::read(&file)? }.unwrap_or_default();
    #[expect(deprecated, reason = "the other provider runs code at every start of the program, and so of the hook")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(TIMEOUT))
        .max_redirects(0)
        .http_status_as_error(false);
    let (client, mut sent) = (config.build().new_agent(), 0);
    while let Some(batch) = otlp::batch(journal, &cursor, &resource)? {
        let answer = send(&client, &url, &headers, &batch.request)
            .with_context(|| format!("the export stopped after {sent} records, and will resume there"))?;
        state::write(&file, &batch.cursor)?;
        (sent, cursor) = (sent + batch.records, batch.cursor);
        // A `partial_success` whose first field, the number of rejected records, is set. They must not be sent again.
        if matches!(answer[..], [0x0a, _, 0x08, 1..=0xff, ..] | [0x0a, 0x80..=0xff, _, 0x08, 1..=0xff, ..]) {
            bail!(
                "the collector rejected some of the first {sent} records: {}",
                message::line(&String::from_utf8_lossy(&answer))
            );
        }
    }
    Ok(if format == Format::Json {
        writeln!(out, "{:#}", json!({ "sent": sent }))
    } else {
        writeln!(out, "Sent {sent} records.")
    }?)
}

fn url(arguments: &Arguments) -> Result<String> {
    let with_path = |base: &str| format!("{}/v1/logs", base.trim_end_matches('/'));
    let url = match &arguments.endpoint {
        Some(url) if url.trim_end_matches('/').matches('/').count() > 2 => Some(url.clone()),
        Some(base) => Some(with_path(base)),
        None => env::var("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")
            .or(env::var("OTEL_EXPORTER_OTLP_ENDPOINT").map(|base| with_path(&base)))
            .ok(),
    };
    url.filter(|url| url.starts_with("http://") || url.starts_with("https://"))
        .context("name the collector, as in --endpoint http://localhost:4318")
}

/// A variable of the form `name=value,name=value`.
fn pairs(variable: &str) -> Vec<(String, String)> {
    let decode = |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let text = env::var(variable).unwrap_or_default();
    text.split(',').filter_map(|pair| pair.split_once('=')).map(|(name, value)| (decode(name), decode(value))).collect()
}

fn send(client: &ureq::Agent, url: &str, headers: &[(String, String)], body: &[u8]) -> Result<Vec<u8>> {
    let mut attempt = 1;
    loop {
        let request = headers.iter().fold(client.post(url), |request, (name, value)| request.header(name, value));
        let mut response =
            request.content_type("application/x-protobuf").send(body).context("the collector cannot be reached")?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.body_mut().read_to_vec()?);
        } else if attempt == ATTEMPTS || !PASSING.contains(&status.as_u16()) {
            bail!("the collector answered {status}");
        }
        let asked = response
            .headers()
            .get("retry-after")
            .and_then(|it| it.to_str().ok()?.parse().ok())
            .map(Duration::from_secs);
        thread::sleep(asked.unwrap_or(Duration::from_millis(250 << attempt)).min(TIMEOUT));
        attempt += 1;
    }
}
