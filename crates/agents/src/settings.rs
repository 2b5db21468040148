//! A JSON settings file that is edited in place, so that its owner's layout survives.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("it is not valid JSON: {0}")]
    Syntax(#[from] jsonc_parser::errors::ParseError),
    #[error("{0} has the wrong type")]
    Shape(&'static str),
}

pub struct Settings {
    mark: &'static str,
    root: CstRootNode,
}

impl Settings {
    /// Refuses what an agent would silently ignore the whole file for, such as a trailing comma.
    pub fn parse(text: &str) -> Result<Self, SettingsError> {
        let mark = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let strict = ParseOptions {
            allow_trailing_commas: false,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..ParseOptions::default()
        };
        Ok(Settings { mark, root: CstRootNode::parse(&text[mark.len()..], &strict)? })
    }

    pub fn object(&self) -> Result<CstObject, SettingsError> {
        self.root.object_value_or_create().ok_or(SettingsError::Shape("the whole file"))
    }

    pub fn value(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.mark, self.root)
    }
}

pub(crate) fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(it) => CstInputValue::Bool(*it),
        Value::Number(it) => CstInputValue::Number(it.to_string()),
        Value::String(it) => CstInputValue::String(it.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}
