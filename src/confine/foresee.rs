//! What the sandbox would refuse of a call, as far as the call shows it.

use hardrail_effects::{Action, Change, Effect, Flow, Match, Node, World, glob};
use hardrail_sandbox::Access;

use super::{environment, gate::FAR_REACHING, paths::Act, paths::Paths};
use crate::guard::Guard;

/// The first thing that would be refused, and why.
pub fn refusal(guard: &Guard, effects: &[Effect]) -> Option<String> {
    let paths = Paths::new(guard, None);
    effects.iter().filter(|effect| !effect.origin.remote).find_map(|effect| {
        let by_rule = || {
            let findings = paths.decide(&guard.machine, std::slice::from_ref(effect)).findings;
            findings.into_iter().find(|it| it.source.is_some() || glob::any(FAR_REACHING, &it.rule)).map(|it| it.rule)
        };
        let on_file = |access, path: &str| {
            let act = Act { access, path, aliases: &[], is_folder: guard.machine.node(path) == Some(Node::Folder) };
            let is_outside =
                access != Access::Read && !hardrail_policy::known::is_harmless_device(path) && !paths.is_writable(&act);
            let is_excepted = |it: &hardrail_policy::Finding| it.source.is_some() && by_rule().is_none();
            let finding =
                || paths.findings(&act, false, &|| None).into_iter().find(|it| !is_excepted(it)).map(|it| it.rule);
            if is_outside { Some("outside the project".into()) } else { finding() }
        };
        let why = match &effect.action {
            Action::Run(_) | Action::Hazard { .. } => by_rule(),
            Action::Read(target, Flow::Used) if target.is_resolved() => on_file(Access::Read, &target.path),
            Action::Write(target, Change::Delete | Change::MoveAway) if target.is_resolved() => {
                on_file(Access::Remove, &target.path)
            }
            Action::Write(target, _) if target.is_resolved() => on_file(Access::Change, &target.path),
            Action::Connect(endpoint) => {
                let mut grants = guard.policy.granting().flat_map(|it| &it.grants.sandbox.connect);
                let is_open =
                    endpoint.is_loopback() && grants.any(|grant| grant.parsed.matches(endpoint) == Match::Yes);
                by_rule().or((!is_open).then(|| "the network is closed".into()))
            }
            _ => None,
        };
        Some(format!("{}: {}", effect.action, why?))
    })
}

/// The variables of this environment that would be withheld.
pub fn withheld(guard: &Guard) -> Vec<String> {
    environment::split(&guard.policy, None).1
}
