//! The built-in rules. They stop what cannot be undone, and stay silent on everything else.

mod files;
mod rules;
mod secrets;

use hardrail_effects::{Action, Effect, Hazard};
pub use rules::RULES;

use crate::decision::Judge;
use crate::{Place, Verdict};

pub struct Builtin {
    pub id: &'static str,
    pub verdict: Verdict,
    trigger: Trigger,
    pub reason: &'static str,
    pub instead: &'static str,
    /// Commands that break it, in the project that `docs/rules.md` describes.
    pub stops: &'static [&'static str],
    /// Commands that pass. The first is the safer way.
    pub passes: &'static [&'static str],
}

enum Trigger {
    Hazard(Hazard),
    /// A test on a read or a write.
    Path(fn(&Judge, &Action) -> bool),
}

impl Builtin {
    pub fn pack(&self) -> &'static str {
        self.id.split('/').next().unwrap_or(self.id)
    }

    /// A call past a limit has not been judged at all, so no grant can let it through.
    pub fn can_be_off(&self) -> bool {
        !matches!(self.trigger, Trigger::Hazard(Hazard::TooComplex))
    }

    /// Its effects reach beyond this machine, so it also judges commands that run on others.
    pub fn applies_remotely(&self) -> bool {
        matches!(self.pack(), "database" | "infra" | "system") || !self.can_be_off()
    }
}

/// The rules that `effect` breaks, among those that are open.
pub(crate) fn broken(judge: &Judge, effect: &Effect, is_open: &dyn Fn(&Builtin) -> bool) -> Vec<&'static Builtin> {
    let in_script = effect.origin.file.is_some();
    match &effect.action {
        Action::Hazard { hazard, place, .. } => {
            let in_scratch = place
                .as_ref()
                .is_some_and(|place| judge.place(&format!("{place}/")) == Place::Scratch || place == "/dev/null");
            let counts = |rule: &Builtin| {
                !(in_script && rule.pack() == "unclear") && (!effect.origin.remote || rule.applies_remotely())
            };
            let is_it = |rule: &&Builtin| matches!(rule.trigger, Trigger::Hazard(it) if it == *hazard);
            RULES.iter().filter(is_it).filter(|rule| !in_scratch && counts(rule) && is_open(rule)).collect()
        }
        Action::Write(target, _) if in_script && !target.is_resolved() => Vec::new(),
        action @ (Action::Read(..) | Action::Write(..) | Action::Content { .. })
            if !matches!(action, Action::Read(_, hardrail_effects::Flow::Used)) =>
        {
            RULES
                .iter()
                .filter(|rule| matches!(rule.trigger, Trigger::Path(test) if is_open(rule) && test(judge, action)))
                .collect()
        }
        _ => Vec::new(),
    }
}
