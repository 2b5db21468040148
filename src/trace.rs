//! A call's way through each layer, as Claude Code is set up in this folder.

use hardrail_agents::claude::{self, Installation};
use hardrail_agents::{Reach, Request, Site};
use hardrail_effects::{Action, Effect, Step, glob, path};
use hardrail_permissions::{Answer, Client, Mode, Ruling};
use hardrail_policy::{Decision, Place, Verdict};
use serde::Serialize;
use serde_json::Value;

use crate::{confine::foresee, guard::Guard, message, setup};

#[derive(Serialize)]
pub struct Layer {
    pub layer: &'static str,
    /// None if the layer is off, or is not asked.
    pub verdict: Option<Verdict>,
    pub why: String,
}

pub struct Traced<'t> {
    pub request: &'t Request,
    pub input: &'t Value,
    pub effects: &'t [Effect],
    pub decision: &'t Decision,
    pub mode: Option<Mode>,
}

pub fn layers(guard: &Guard, call: &Traced) -> Vec<Layer> {
    let site = Site { start: &call.request.call.cwd, ..setup::site(guard, Reach::User, &guard.homes.claude, "") };
    let installation = Installation::read(&site);
    let found = installation.client(&site, |client| {
        let client = Client { mode: call.mode, ..client };
        let ruling = client.decide(&call.request.tool, call.input);
        let confined = foresee::refusal(guard, call.effects);
        [
            ("hook", hook(&installation, &client, call.decision)),
            ("permission rules", rules(&ruling, &installation)),
            ("mode", mode(&ruling)),
            ("sandbox", sandbox(guard, &client, call)),
            (
                "hardrail run",
                confined.map_or(pass("nothing that the call shows is refused"), |why| (Some(Verdict::Deny), why)),
            ),
            ("credentials", credentials(guard, call)),
        ]
    });
    found.into_iter().map(|(layer, (verdict, why))| Layer { layer, verdict, why: message::line(&why) }).collect()
}

type Said = (Option<Verdict>, String);

fn pass(why: &str) -> Said {
    (Some(Verdict::Pass), why.into())
}

fn verdict(answer: Answer) -> Option<Verdict> {
    Some([Verdict::Pass, Verdict::Ask, Verdict::Deny][answer as usize])
}

fn hook(installation: &Installation, client: &Client, decision: &Decision) -> Said {
    let would = format!("it would {}", decision.verdict());
    match installation.wired().into_iter().max().map(|scope| client.hooks_disabled(scope)) {
        None => (None, format!("not wired into {}; {would}", claude::AGENT.title)),
        Some(Some((source, key))) => (None, format!("`{key}` in {} switches it off; {would}", source.path.display())),
        Some(None) => {
            (Some(decision.verdict()), decision.findings.first().map_or("no rule objects".into(), |it| it.rule.clone()))
        }
    }
}

fn rules(ruling: &Ruling, installation: &Installation) -> Said {
    match (&ruling.rule, installation.void.first()) {
        (Some((answer, scope, rule)), _) => (verdict(*answer), format!("{answer} {rule}, in the {scope} settings")),
        (None, Some((file, _))) => pass(&format!("none matches, and {file} is ignored; see `hardrail doctor`")),
        (None, None) => pass("none matches"),
    }
}

fn mode(ruling: &Ruling) -> Said {
    let Ruling { rule, answer, mode } = ruling;
    match (rule, answer) {
        (Some((by_rule, ..)), _) if by_rule == answer => {
            (None, format!("{mode} is not consulted, since a rule decides"))
        }
        (_, Answer::Allow) => pass(&format!("{mode} lets it run")),
        (_, Answer::Ask) if *mode == Mode::Auto => (verdict(*answer), "auto puts it to a classifier".into()),
        (_, Answer::Ask) => (verdict(*answer), format!("{mode} prompts for it")),
        (_, Answer::Deny) => (verdict(*answer), format!("{mode} refuses what would prompt")),
    }
}

/// Claude Code's own, which confines only commands.
fn sandbox(guard: &Guard, client: &Client, call: &Traced) -> Said {
    let command = call.request.call.command();
    let all = || client.sources.iter().map(|source| &source.settings.sandbox);
    if !client.setting(|it| it.sandbox.enabled).is_some_and(|(_, on)| on) {
        return (None, "Claude Code's own sandbox is not enabled".into());
    } else if command.is_none() {
        return (None, "it confines only commands".into());
    } else if all()
        .flat_map(|it| &it.excluded_commands)
        .any(|it| command.is_some_and(|command| command.starts_with(it.trim_end_matches([':', ' ', '*']))))
    {
        return (None, "`excludedCommands` lets this one out".into());
    }
    let is_listed = |list: &[String], file: &str| {
        let absolute = |it: &String| {
            it.strip_prefix("~/")
                .map_or_else(|| path::join(&guard.places.project, it), |rest| path::join(&guard.homes.home, rest))
        };
        list.iter().any(|it| glob::leading(&path::normal(&absolute(it))[1..], &file[1..]).is_some())
    };
    let is_denied = |tool, file: &str| {
        client.decide(tool, &serde_json::json!({ "file_path": file })).rule.is_some_and(|it| it.0 == Answer::Deny)
    };
    let objection = |effect: &Effect| match &effect.action {
        Action::Read(target, _) if target.is_resolved() => (is_denied("Read", &target.path)
            || all().any(|it| is_listed(&it.filesystem.deny_read, &target.path)))
        .then_some(Verdict::Deny),
        Action::Write(target, _) if target.is_resolved() => {
            let is_open = guard.places.of(&guard.machine, &target.path) != Place::Outside
                || all().any(|it| is_listed(&it.filesystem.allow_write, &target.path));
            (!is_open
                || is_denied("Write", &target.path)
                || all().any(|it| is_listed(&it.filesystem.deny_write, &target.path)))
            .then_some(Verdict::Deny)
        }
        Action::Connect(endpoint) => {
            let names = |list: &[String]| list.iter().any(|it| glob::matches(it, &endpoint.host));
            let is_unknown = !all().any(|it| names(&it.network.allowed_domains));
            all()
                .any(|it| names(&it.network.denied_domains))
                .then_some(Verdict::Deny)
                .or(is_unknown.then_some(Verdict::Ask))
        }
        _ => None,
    };
    let objections =
        call.effects.iter().filter(|it| !it.origin.remote).filter_map(|effect| Some((objection(effect)?, effect)));
    let Some((verdict, effect)) = objections.max_by_key(|(verdict, _)| *verdict) else {
        return pass("nothing that the call shows is refused");
    };
    let can_retry = client.setting(|it| it.sandbox.allow_unsandboxed_commands).is_none_or(|(_, allowed)| allowed);
    (
        Some(verdict),
        format!("{}{}", effect.action, if can_retry { ", but it may be retried outside the sandbox" } else { "" }),
    )
}

/// A credential that cannot do the thing is the last layer. This says which ones the call would get.
fn credentials(guard: &Guard, call: &Traced) -> Said {
    let is_named = |name: &String| {
        call.request.call.steps.iter().any(|step| matches!(step, Step::Shell(command) if command.contains(name)))
    };
    let narrowed = foresee::credentials(guard, call.effects, &is_named);
    if !narrowed.is_empty() {
        return (None, format!("under `hardrail run`, {}", narrowed.join("; ")));
    }
    let named: Vec<_> = foresee::withheld(guard).into_iter().filter(is_named).collect();
    let withheld =
        if named.is_empty() { "your secret variables and credential files".into() } else { named.join(", ") };
    (None, format!("nothing narrows them: it can do what yours can; `hardrail run` withholds {withheld}"))
}
