//! Records as OTLP logs, in the protobuf encoding that every collector takes.

use std::{ops::ControlFlow, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Event, FORMAT, Journal, Position, Record, Verdict};

/// Well below the 4 MB at which collectors commonly refuse a request.
const BATCH_BYTES: usize = 1 << 20;

/// How far an export has come. The default is the beginning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    v: u32,
    position: Position,
    /// The time of the last record sent, by which a journal that was started afresh is recognised.
    time: String,
    /// Where that record starts.
    previous: Position,
}

/// One `ExportLogsServiceRequest`, and the cursor to keep once the collector has accepted it.
pub struct Batch {
    pub request: Vec<u8>,
    pub records: usize,
    pub cursor: Cursor,
}

/// The next records after `cursor`, if there are any. `resource` says where they come from.
pub fn batch(journal: &Journal, cursor: &Cursor, resource: &[(&str, &str)]) -> Result<Option<Batch>, Error> {
    let (mut position, mut same) = (cursor.previous, false);
    journal.records(&mut position, |record| {
        same = *record.time == cursor.time;
        ControlFlow::Break(())
    })?;
    if !same || position != cursor.position {
        position = Position::default();
    }

    let mut scope_logs = Message::default().field(1, &Message::default().field(1, b"hardrail").0);
    let (mut records, mut time, mut last_length) = (0, String::new(), 0);
    let mut end = position;
    journal
        .lines(&mut end, |_, line| {
            last_length = line.len() as u64 + 1;
            time.clear();
            if let Ok(record) = serde_json::from_slice::<Record>(line) {
                scope_logs = std::mem::take(&mut scope_logs).field(2, &log_record(&record, line).0);
                records += 1;
                time.push_str(&record.time);
            }
            if scope_logs.0.len() < BATCH_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
        .map_err(|cause| journal.error(cause))?;

    let attributes =
        |message: Message, &(key, value): &(&str, &str)| message.field(1, &attribute(key, &value.into()).0);
    let resource = resource.iter().fold(Message::default(), attributes);
    let resource_logs = Message::default().field(1, &resource.0).field(2, &scope_logs.0);
    let previous = Position { offset: end.offset.saturating_sub(last_length), ..end };
    let cursor = Cursor { v: FORMAT, position: end, time, previous };
    Ok((records > 0).then(|| Batch { request: Message::default().field(1, &resource_logs.0).0, records, cursor }))
}

fn log_record(record: &Record, line: &[u8]) -> Message {
    let time = humantime::parse_rfc3339(&record.time).ok();
    let nanos = time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()).unwrap_or_default().as_nanos();
    let (severity, severity_name) = match (record.event, record.verdict) {
        (Event::Error, _) => (17, "ERROR"),
        (_, Some(Verdict::Ask | Verdict::Deny)) => (13, "WARN"),
        _ => (9, "INFO"),
    };
    let body = if record.call.is_empty() { &record.detail } else { &record.call };
    let mut message = Message::default().fixed(1, nanos as u64).number(2, severity).field(3, severity_name.as_bytes());
    message = message.field(5, &any_value(&Value::from(&**body)).0);
    // Every field of the line, its hash included: a copy at the collector is what shows a rewritten chain.
    let fields: serde_json::Map<String, Value> = serde_json::from_slice(line).unwrap_or_default();
    for (key, value) in fields.iter().filter(|(key, _)| !["time", "call"].contains(&key.as_str())) {
        message = message.field(6, &attribute(&format!("hardrail.{key}"), value).0);
    }
    let event = fields.get("event").and_then(Value::as_str).unwrap_or_default();
    message.field(12, format!("hardrail.{event}").as_bytes())
}

fn attribute(key: &str, value: &Value) -> Message {
    Message::default().field(1, key.as_bytes()).field(2, &any_value(value).0)
}

fn any_value(value: &Value) -> Message {
    let message = Message::default();
    match value {
        Value::String(text) => message.field(1, text.as_bytes()),
        Value::Bool(flag) => message.number(2, u64::from(*flag)),
        Value::Number(number) => message.number(3, number.as_u64().unwrap_or_default()),
        Value::Array(items) => {
            message.field(5, &items.iter().fold(Message::default(), |array, item| array.field(1, &any_value(item).0)).0)
        }
        Value::Null | Value::Object(_) => message,
    }
}

/// Protobuf's three wire types, by field number. Generated types would bring the OpenTelemetry SDK with them.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn number(self, field: u64, value: u64) -> Self {
        self.varint(field << 3).varint(value)
    }

    fn fixed(self, field: u64, value: u64) -> Self {
        self.varint(field << 3 | 1).raw(&value.to_le_bytes())
    }

    fn field(self, field: u64, bytes: &[u8]) -> Self {
        self.varint(field << 3 | 2).varint(bytes.len() as u64).raw(bytes)
    }

    fn varint(self, value: u64) -> Self {
        if value < 0x80 { self.raw(&[value as u8]) } else { self.raw(&[value as u8 | 0x80]).varint(value >> 7) }
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }
}
