//! What the sandbox would refuse of a call, as far as the call shows it.

use hardrail_effects::{Action, Change, Effect, Flow, Match, Node, World, glob};
use hardrail_sandbox::Access;

use super::{
    agent::Agent,
    credentials, environment,
    gate::FAR_REACHING,
    hosts::{self, Hosts},
    paths::Act,
    paths::Paths,
};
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
        let why =
            match &effect.action {
                Action::Run(_) | Action::Hazard { .. } => by_rule(),
                Action::Read(target, Flow::Used) if target.is_resolved() => on_file(Access::Read, &target.path),
                Action::Write(target, Change::Delete | Change::MoveAway) if target.is_resolved() => {
                    on_file(Access::Remove, &target.path)
                }
                Action::Write(target, _) if target.is_resolved() => on_file(Access::Change, &target.path),
                Action::Connect(endpoint) => Hosts::new(&paths, None).findings(endpoint, &|| false).first().map(|it| {
                    match (hosts::is_unlisted(it), endpoint.is_loopback()) {
                        (true, true) => "no grant names it, unless its server is inside".into(),
                        (true, false) => "no grant names it".into(),
                        (false, _) => it.rule.clone(),
                    }
                }),
                _ => None,
            };
        Some(format!("{}: {}", effect.action, why?))
    })
}

/// The variables of this environment that would be withheld.
pub fn withheld(guard: &Guard) -> Vec<String> {
    environment::split(&guard.policy, None).1
}

/// The credentials that the call would be using: by a host of theirs, or by their variable.
pub fn credentials(guard: &Guard, effects: &[Effect], is_named: &dyn Fn(&String) -> bool) -> Vec<String> {
    let is_reached = |host: &hardrail_policy::HostPattern| {
        effects.iter().any(|it| matches!(&it.action, Action::Connect(to) if host.parsed.matches(to) == Match::Yes))
    };
    credentials::described(&guard.policy)
        .filter(|it| is_named(&it.variable()) || it.table.hosts.iter().any(is_reached))
        .map(|it| format!("[{}]: {}", it.rule(), it.extent()))
        .collect()
}

/// The variables that `program` would not get, the hosts that it could reach, and each credential with its extent.
pub fn outline(guard: &Guard, program: &str) -> (Vec<String>, Vec<String>, Vec<(String, String)>) {
    let agent = Agent::named(program);
    let hosts = Hosts::new(&Paths::new(guard, agent), agent).listed().map(|it| it.text.clone()).collect();
    let keys = agent.iter().flat_map(|agent| credentials::own_keys(&guard.policy, agent));
    let keys = keys.map(|(variable, ..)| (variable, "a stand-in, good for the agent's model".into()));
    let described = credentials::described(&guard.policy).map(|it| (it.name.into(), it.extent()));
    let mut withheld = environment::split(&guard.policy, agent).1;
    withheld.retain(|name| !credentials::described(&guard.policy).any(|it| it.variable() == *name));
    (withheld, hosts, described.chain(keys).collect())
}
