//! A decision as the journal keeps it.

use hardrail_effects::{Action, Effect, Flow, Invocation, shown};
use hardrail_journal::Text;
use hardrail_policy::{Decision, Verdict};

const MOST_EFFECTS: usize = 32;
const SUBCOMMANDS: usize = 2;

pub fn verdict(verdict: Verdict) -> hardrail_journal::Verdict {
    match verdict {
        Verdict::Pass => hardrail_journal::Verdict::Pass,
        Verdict::Ask => hardrail_journal::Verdict::Ask,
        Verdict::Deny => hardrail_journal::Verdict::Deny,
    }
}

/// Each effect as a policy would name it, with the one that decided first. `call` is the text that they came from.
pub fn effects(effects: &[Effect], decision: &Decision, call: &str) -> Vec<Text<'static>> {
    let cause = decision.findings.first().and_then(|finding| {
        effects
            .iter()
            .find(|effect| effect.span == finding.span && finding.detail.starts_with(&effect.action.to_string()))
    });
    let own = effects.iter().filter(|effect| effect.origin.file.is_none()).take(4 * MOST_EFFECTS);
    let mut names: Vec<Text> = Vec::new();
    for effect in cause.into_iter().chain(own) {
        let name = match (&effect.action, &effect.by) {
            (Action::Run(program), _) | (Action::Hazard { .. }, Some(program)) => command(program, call),
            (Action::Read(target, Flow::Used), _) => ["read ", &shown(&target.path)].concat(),
            (Action::Read(target, _), _) if names.is_empty() => ["read ", &shown(&target.path)].concat(),
            (Action::Write(target, _), _) => ["write ", &shown(&target.path)].concat(),
            (Action::Connect(endpoint), _) => ["connect ", &shown(&endpoint.host)].concat(),
            (Action::Tool(name), _) if cause.is_some_and(|cause| std::ptr::eq(cause, effect)) || effects.len() == 1 => {
                ["tool ", name].concat()
            }
            (action, _) if cause.is_some() && names.is_empty() => format!("other {action}"),
            _ => continue,
        };
        if names.len() < MOST_EFFECTS && !names.iter().any(|known| **known == name) {
            names.push(name.into());
        }
    }
    names
}

/// The program and its subcommands. A word that the call does not spell out may be a secret from the environment.
fn command(program: &Invocation, call: &str) -> String {
    let is_subcommand = |word: &&str| {
        word.len() <= 24
            && word.starts_with(|c: char| c.is_ascii_lowercase())
            && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-:".contains(&byte))
            && call[..call.floor_char_boundary(8 << 10)].contains(word)
    };
    let words = (0..SUBCOMMANDS).map(|index| program.word(index)).take_while(is_subcommand);
    words.fold(["run ", &shown(&program.program)].concat(), |name, word| name + " " + word)
}
