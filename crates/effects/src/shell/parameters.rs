//! `$name` and the operators of `${…}`.

use hardrail_shell::{Parameter, Word, is_name};

use super::expand::Fields;
use super::state::State;
use crate::value::{Taint, names_secret};
use crate::walk::Walk;
use crate::{HOLE, Value, glob};

/// Pattern operators try every cut, so they are only worked out on text up to this long.
const MAX_TRIMMED: usize = 512;

impl<'a> Walk<'a> {
    /// None if neither the call nor the environment sets it. That is unresolved, not empty: a profile may set it.
    pub fn variable(&self, name: &str, state: &State) -> Option<Value> {
        let name = state.referent(name);
        if let Some(variable) = state.variables.get(name) {
            return Some(variable.items.first().cloned().unwrap_or_default());
        }
        match name {
            "PWD" => Some(Value::from(&*state.cwd)),
            "IFS" => Some(" \t\n".into()),
            "#" if !state.arguments.is_empty() && state.arguments.iter().skip(1).all(Value::is_known) => {
                Some((state.arguments.len() - 1).to_string().into())
            }
            "$" | "!" | "?" | "#" | "RANDOM" | "BASHPID" | "PPID" | "UID" | "EUID" | "SECONDS" | "LINENO"
            | "EPOCHSECONDS" => Some(Value::stand_in()),
            "BASH_SOURCE" => self.origin.file.as_deref().map(Value::from),
            "OLDPWD" | "_" => None,
            _ if name.starts_with(|first: char| first.is_ascii_digit()) => {
                let given = || state.arguments.get(name.parse::<usize>().ok()?).cloned();
                let open_ended = state.arguments.last().is_none_or(|last| last.has(Taint::SPLITS));
                given().or((!open_ended).then(Value::default))
            }
            _ if names_secret(name) => Some(Value::unknown().tainted(Taint::TOKEN)),
            _ if self.origin.remote => None,
            // The shell's own environment may differ from the guard's, so this settles no test.
            _ => self.world.variable(name).map(|text| Value::from(text).tainted(Taint::STAND_IN)),
        }
    }

    /// An array's key, if it can be told.
    pub fn key(&mut self, index: Word<'a>, state: &mut State<'a>) -> Option<String> {
        let key = self.scalar(index, state);
        let text = key.exact()?;
        match state.variables.get(text) {
            Some(variable) => variable.items.first()?.exact().map(str::to_owned),
            None => Some(text.into()),
        }
    }

    /// The values that a parameter names, and whether it names a list of them.
    fn values(&mut self, parameter: &'a Parameter<'a>, state: &mut State<'a>) -> (Option<Vec<Value>>, bool) {
        let key = parameter.index.map(|index| self.key(index, state));
        let whole = key.as_ref().is_some_and(|key| matches!(key.as_deref(), Some("@" | "*")));
        let name = match (parameter.indirect, self.variable(parameter.name, state)) {
            (false, _) => parameter.name.to_owned(),
            (true, Some(value)) if !whole && value.is_known() && !matches!(parameter.operator, "*" | "@") => value.text,
            (true, _) if whole => return (Some(vec![Value::stand_in()]), true),
            (true, _) => return (None, false),
        };
        match (state.variables.get(state.referent(&name)), key) {
            _ if name == "@" || name == "*" => (Some(state.arguments.get(1..).unwrap_or_default().to_vec()), true),
            (Some(variable), Some(key)) => match key.and_then(|key| variable.position(&key)) {
                Some(position) => (Some(vec![variable.items[position].clone()]), false),
                // It could be any of them.
                None => (
                    Some(
                        variable
                            .items
                            .iter()
                            .map(|item| item.clone().tainted(if whole { Taint::empty() } else { Taint::STAND_IN }))
                            .collect(),
                    ),
                    true,
                ),
            },
            _ => (self.variable(&name, state).map(|value| vec![value]), false),
        }
    }

    pub fn parameter(
        &mut self,
        parameter: &'a Parameter<'a>,
        quoted: bool,
        state: &mut State<'a>,
        fields: &mut Fields,
    ) {
        let (found, is_list) = self.values(parameter, state);
        let operator = parameter.operator;
        let is_empty = found.as_ref().is_none_or(|values| values.iter().all(|value| value.text.is_empty()));
        let values = match operator.trim_start_matches(':') {
            "-" | "=" | "+" if is_empty != operator.ends_with('+') => {
                if operator.ends_with('=') {
                    let value = self.scalar(parameter.operand, state);
                    state.set(parameter.name, value.clone());
                    vec![value]
                } else {
                    // The variable may be set after all, so in the command line the default settles no test.
                    let doubt =
                        if found.is_none() && self.origin.file.is_none() { Taint::STAND_IN } else { Taint::empty() };
                    self.parts(parameter.operand.parts, true, state, fields);
                    return fields.doubt(doubt, quoted);
                }
            }
            "+" => {
                self.scalar(parameter.operand, state);
                vec![Value::default().tainted(Taint::STAND_IN)]
            }
            _ => {
                let (operand, replacement) =
                    (self.pattern(parameter.operand, state), self.scalar(parameter.replacement, state));
                let values = found.unwrap_or_else(|| vec![Value::unknown()]);
                match operator {
                    _ if parameter.length && is_list && values.iter().all(Value::is_known) => {
                        vec![values.len().to_string().into()]
                    }
                    _ if parameter.length => vec![Value::stand_in()],
                    ":" if is_list => {
                        let all: Vec<_> =
                            parameter.index.is_none().then(Value::unknown).into_iter().chain(values).collect();
                        slice(all.len(), &operand.text)
                            .map_or_else(|| vec![Value::unknown()], |range| all[range].to_vec())
                    }
                    "" | "-" | "=" | "?" | ":-" | ":=" | ":?" => values,
                    _ => values.iter().map(|value| operate(value, operator, &operand, &replacement)).collect(),
                }
            }
        };
        if quoted
            && (parameter.name == "*" || parameter.index.is_some_and(|index| index.literal().as_deref() == Some("*")))
        {
            return self.add(&Value::join(&values, " "), true, state, fields);
        }
        self.add_each(&values, quoted, state, fields);
    }

    /// Arithmetic is not worked out: the variables that it may assign become some number.
    pub fn arithmetic(&mut self, expression: Word<'a>, state: &mut State<'a>) {
        let text = self.scalar(expression, state).text;
        self.calculate(&text, state);
        state.status = super::Status::Either;
    }

    pub fn calculate(&mut self, text: &str, state: &mut State<'a>) {
        let assigns = text.contains('=') || text.contains("++") || text.contains("--");
        for name in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|name| is_name(name)) {
            match self.variable(name, state) {
                // Bash evaluates a variable's text as arithmetic, and runs a substitution in a subscript there.
                Some(value) if value.text.contains('[') && value.text.contains(['$', '`']) => {
                    self.subshell(state, |walk, state| {
                        walk.evaluate(&value.derive(format!(": {}", value.text)), state)
                    });
                }
                Some(value) if value.text.parse::<i64>().is_err() && !value.text.is_empty() => {}
                _ if assigns => state.set(name, Value::stand_in()),
                _ => {}
            }
        }
    }
}

/// `offset:length` within `count` items.
fn slice(count: usize, bounds: &str) -> Option<std::ops::Range<usize>> {
    let (offset, length) = bounds.split_once(':').map_or((bounds, None), |(offset, length)| (offset, Some(length)));
    let place = |text: &str, from: usize| {
        let number: isize = text.trim().parse().ok()?;
        Some(if number < 0 { count } else { from }.saturating_add_signed(number).min(count))
    };
    let start = place(offset, 0)?;
    Some(start..length.map_or(Some(count), |length| place(length, start))?.max(start))
}

fn operate(value: &Value, operator: &str, pattern: &Value, replacement: &Value) -> Value {
    // Trimming or replacing within a path that has holes is taken to leave it as it is.
    if value.found.is_some() {
        return value.clone();
    }
    let text = value.text.as_str();
    let workable = value.is_known() && pattern.is_known() && text.len().max(pattern.text.len()) <= MAX_TRIMMED;
    let cuts = || (0..=text.len()).filter(|&cut| text.is_char_boundary(cut));
    let fits = |part: &str| glob::matches_extended(&pattern.text, part);
    let head = |longest: bool| pick(cuts().filter(|&cut| fits(&text[..cut])), longest);
    let tail = |longest: bool| pick(cuts().filter(|&cut| fits(&text[cut..])), !longest);
    let result = match operator {
        // A few characters of a credential are how people check that it is the right one.
        ":" if value.has(Taint::TOKEN) && slice(1 << 10, &pattern.text).is_some_and(|range| range.len() <= 12) => {
            return Value::unknown();
        }
        _ if !workable => None,
        "#" | "##" => Some(text[head(operator == "##").unwrap_or(0)..].to_owned()),
        "%" | "%%" => Some(text[..tail(operator == "%%").unwrap_or(text.len())].to_owned()),
        "/#" => Some(head(true).map_or(text.into(), |cut| [&replacement.text, &text[cut..]].concat())),
        "/%" => Some(tail(true).map_or(text.into(), |cut| [&text[..cut], &replacement.text].concat())),
        "/" | "//" if glob::is_pattern(&pattern.text) || pattern.text.is_empty() => None,
        "/" => Some(text.replacen(&pattern.text, &replacement.text, 1)),
        "//" if replacement.text.len() <= MAX_TRIMMED => Some(text.replace(&pattern.text, &replacement.text)),
        "^^" => Some(text.to_uppercase()),
        ",," => Some(text.to_lowercase()),
        ":" => slice(text.len(), &pattern.text).and_then(|range| text.get(range)).map(str::to_owned),
        "@" if pattern.text == "Q" => Some(hardrail_shell::quote(text)),
        _ => None,
    };
    let mut result = value.derive(result.unwrap_or(HOLE.into()));
    result.absorb(replacement);
    result
}

fn pick(mut cuts: impl DoubleEndedIterator<Item = usize>, last: bool) -> Option<usize> {
    if last { cuts.next_back() } else { cuts.next() }
}
