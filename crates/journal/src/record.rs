//! One line of the journal.

use std::{borrow::Cow, ops::Deref};

use hardrail_secrets::{find, mask_hits};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    #[default]
    Decision,
    /// The agent put the call to a person.
    Prompt,
    /// A person ran `hardrail approve`.
    Approval,
    Ran,
    Failed,
    /// The agent said that its own rules refused the call.
    Refused,
    /// The agent's turn is over, so a call that has not run will not.
    TurnEnd,
    SubagentStart,
    SubagentStop,
    /// A fault of the guard itself.
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Ask,
    Deny,
}

/// A string that is borrowed where it can be. An empty one is left out of the record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Text<'_> {
    fn is_absent(&self) -> bool {
        self.0.is_empty()
    }

    fn owned(&self) -> Text<'static> {
        self.0.to_string().into()
    }
}

impl<'a, T: Into<Cow<'a, str>>> From<T> for Text<'a> {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

macro_rules! record {
    ($($(#[$doc:meta])* $text:ident,)*) => {
        /// Fill in what is known and leave the rest to `Default`. The journal sets `v`, `seq`, `time` and `cut`.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Record<'a> {
            pub v: u32,
            /// RFC 3339 in UTC, so it sorts as text.
            #[serde(borrow)]
            pub time: Text<'a>,
            pub event: Event,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub verdict: Option<Verdict>,
            $($(#[$doc])* #[serde(borrow, skip_serializing_if = "Text::is_absent")] pub $text: Text<'a>,)*
            /// Each is a subject and its object: `run git push`, `write /etc/hosts`, `connect example.com`.
            /// The one that decided comes first.
            #[serde(borrow, skip_serializing_if = "Vec::is_empty")]
            pub effects: Vec<Text<'a>>,
            /// `call` is only the beginning of the call.
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            pub cut: bool,
            #[serde(skip_serializing_if = "is_zero")]
            pub seq: u64,
        }

        impl<'a> Record<'a> {
            pub fn owned(&self) -> Record<'static> {
                let Self { v, event, verdict, cut, seq, .. } = *self;
                let (time, effects) = (self.time.owned(), self.effects.iter().map(Text::owned).collect());
                Record { v, time, event, verdict, effects, cut, seq, $($text: self.$text.owned(),)* }
            }

            /// Every text that a caller gave.
            fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text<'a>> {
                [$(&mut self.$text,)*].into_iter().chain(&mut self.effects)
            }
        }
    };
}

record! {
    /// The rule that decided.
    rule,
    /// `hook`, or the part of the sandbox: `exec`, `file`, `proxy`.
    layer,
    agent,
    session,
    /// The subagent's id.
    subagent,
    subagent_type,
    /// Where the agent was started, if that is not `cwd`.
    project,
    cwd,
    /// The agent's id for the call, by which its outcome is joined to it.
    id,
    /// The agent's name for the tool.
    tool,
    /// What kind of text `call` is: `run` for a command line, `read` or `write` for a path, `fetch` for a URL.
    action,
    call,
    /// The code with which a person can approve the call.
    code,
    /// An error's message, or a remark.
    detail,
    /// The digest of the policy that was in force.
    policy,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

const LONGEST_CALL: usize = 8 << 10;
/// An outcome repeats the call only so that one without a decision can be recognised.
const LONGEST_REPEAT: usize = 256;
const LONGEST_FIELD: usize = 1 << 10;
const MOST_EFFECTS: usize = 32;
/// How far past a cut the end of a secret is looked for.
const LOOKAHEAD: usize = 4 << 10;

impl Record<'_> {
    /// Masks secrets and caps lengths.
    pub fn redact(&mut self) {
        let limit = if self.event == Event::Decision { LONGEST_CALL } else { LONGEST_REPEAT };
        let mut call = std::mem::take(&mut self.call);
        self.cut |= call.len() > limit;
        self.effects.truncate(MOST_EFFECTS);
        // A password is known by its surroundings, which an effect that was derived from the call no longer has.
        let secrets = redact(&mut call, limit);
        for text in self.texts_mut().filter(|text| !text.is_empty()) {
            for secret in &secrets {
                if text.contains(secret) {
                    *text = text.replace(secret, "[masked]").into();
                }
            }
            redact(text, LONGEST_FIELD);
        }
        self.call = call;
    }

    /// Whether the two are about the same call, where there is no id to go by.
    pub(crate) fn gist(&self) -> (&str, &str) {
        (&self.tool, &self.call[..self.call.floor_char_boundary(LONGEST_REPEAT / 2)])
    }
}

/// Returns the secrets that it masked.
fn redact(text: &mut Text, limit: usize) -> Vec<String> {
    let hits = find(&text[..text.floor_char_boundary(limit + LOOKAHEAD)]);
    let secrets = hits.iter().map(|hit| text[hit.span.clone()].to_owned()).filter(|secret| secret.len() >= 6).collect();
    if !hits.is_empty() || text.len() > limit {
        *text = mask_hits(&text[..text.floor_char_boundary(limit)], &hits).into_owned().into();
    }
    secrets
}
