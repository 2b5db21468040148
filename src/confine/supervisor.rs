//! The sandbox's warden: it answers from the policy, and keeps the record.

use std::{
    cell::LazyCell,
    collections::HashSet,
    net::{SocketAddr, TcpStream},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    sync::Arc,
};

use hardrail_effects::{Action, Endpoint, Match, World, path};
use hardrail_journal::{Journal, Record};
use hardrail_policy::{Finding, Verdict};
use hardrail_sandbox::{Access, Anyone, Caller, FileRequest, Plan, Refusal, Ruling, Serve, Start, Warden};

use super::{
    agent::Agent,
    asks::{Asks, Attempt},
    checkout::Checkouts,
    gate::Gate,
    line::Desk,
    paths::{Act, Paths, patterns},
    reviews,
};
use crate::{guard::Guard, machine::Machine, message};

/// Past this, refusals are no longer kept for the summary.
const MOST_KEPT: usize = 1000;

pub struct Supervisor {
    pub paths: Paths,
    pub agent: Option<&'static Agent>,
    pub desk: Arc<Desk>,
    pub asks: Asks,
    journal: Journal,
    session: String,
    pub checkouts: Checkouts,
    pub has_masks: bool,
    gate: Gate,
    /// Files with a protected name that were made inside, where that name protects nothing of the person's.
    pub own_work: HashSet<String>,
    refusals: Vec<Refusal>,
}

impl Supervisor {
    pub fn new(guard: Guard, paths: Paths, agent: Option<&'static Agent>, hook: Option<String>, plan: &Plan) -> Self {
        let (journal, session) = (Journal::under(Path::new(&guard.homes.state)), format!("run-{}", std::process::id()));
        let (gate, asks) = (Gate::new(hook.is_none()), Asks::new(&guard.homes.state));
        let desk = Arc::new(Desk::new(guard.homes, agent, hook, plan));
        Supervisor {
            paths,
            agent,
            desk,
            asks,
            journal,
            session,
            checkouts: Checkouts::default(),
            has_masks: false,
            gate,
            own_work: HashSet::new(),
            refusals: Vec::new(),
        }
    }

    pub fn finish(mut self) -> Vec<Refusal> {
        self.settle().inspect(|refusal| self.refused(refusal, &Anyone));
        self.refusals
    }

    fn settle(&mut self) -> Option<Refusal> {
        let reason = "It is protected, and git gave it content that no earlier commit has, so it was put back.";
        Some(Refusal::new(
            "sandbox/checkout",
            format!("write {}", self.checkouts.settle()?),
            reason,
            "Leave this change to the user.",
        ))
    }
}

pub fn grant(key: &str, value: &str) -> String {
    format!(
        "The user can grant it in hardrail.toml with `[sandbox] {key} = [{}]`, then `hardrail trust` and a new run.",
        serde_json::Value::from(value)
    )
}

pub fn refusal(finding: &Finding, attempt: String) -> Refusal {
    let unsaid = if finding.verdict == Verdict::Ask {
        "The policy wants a person to approve it."
    } else {
        "The policy forbids it."
    };
    Refusal::new(
        &finding.rule,
        attempt,
        finding.reason.as_deref().unwrap_or(unsaid),
        finding.instead.clone().unwrap_or_default(),
    )
}

impl Warden for Supervisor {
    fn file(&mut self, request: &FileRequest, caller: &dyn Caller) -> Ruling {
        let aliases: Vec<String> = request.aliases.iter().map(|alias| alias.to_string_lossy().into()).collect();
        let act = Act {
            access: request.access,
            path: &request.path.to_string_lossy(),
            aliases: &aliases,
            is_folder: request.is_folder,
        };
        if act.access == Access::Mask {
            let read = Act { access: Access::Read, ..act };
            return if self.checkouts.has_filled(act.path) { Ruling::Allow } else { self.rule_on(&read, caller) };
        }
        let is_last_step = (act.access == Access::Remove).then_some(act.path);
        if self.checkouts.is_due(is_last_step)
            && let Some(refusal) = self.settle()
        {
            if is_last_step.is_some() {
                return Ruling::Refuse(refusal);
            }
            self.refused(&refusal, caller);
        }
        self.rule_on(&act, caller)
    }

    fn review(&mut self, file: &Path, old: &[u8], new: &[u8]) -> Result<(), Refusal> {
        let attempt = format!("write {}", file.display());
        if file.ends_with(".claude.json") {
            let refusal = Refusal::new(
                "guard/change-config",
                attempt,
                "It adds an MCP server, which later sessions would start.",
                "Add it outside the sandbox.",
            );
            return if reviews::adds_server(old, new) { Err(refusal) } else { Ok(()) };
        }
        match reviews::git_settings(&self.paths, old, new) {
            Ok(None) => Ok(()),
            Ok(Some(it)) => Err(refusal(&it, it.detail.clone())),
            Err(reason) => Err(Refusal::new("sandbox/git", attempt, reason, "")),
        }
    }

    /// To git, a masked file that it tracks would look changed.
    fn may_mask(&mut self, files: &[PathBuf]) -> bool {
        let project = &self.paths.places.project;
        let listed: Vec<_> = patterns(&self.paths.policy, false)
            .map(|(scoped, it)| (it.parsed.base(scoped, &self.paths.places), it))
            .collect();
        let files = files.iter().filter_map(|file| file.to_str()).filter(|file| path::within(project, file));
        let files: Vec<&str> =
            files.filter(|file| listed.iter().any(|(base, it)| it.parsed.matches(base, file, || true))).collect();
        let tracked =
            || Machine::default().git(project, &[&["--literal-pathspecs", "ls-files", "--"], &files[..]].concat());
        self.has_masks = files.is_empty() || tracked().is_none_or(|tracked| tracked.is_empty());
        self.has_masks
    }

    fn start(&mut self, start: &Start, caller: &dyn Caller) -> Result<(), Refusal> {
        let launch = LazyCell::new(|| caller.launch());
        let is_agents_own =
            || self.agent.is_some_and(|agent| start.serial == 0 || launch.as_ref().is_some_and(|it| agent.is(it)));
        self.desk.witness(start, &is_agents_own);
        let mut findings = self.gate.findings(&self.paths, start, caller, &is_agents_own);
        if !findings.is_empty() {
            self.unanswered(&mut findings, start.serial, launch.as_deref());
        }
        let Some(finding) = findings.first() else { return Ok(()) };
        let name = start.names.iter().take(1).filter_map(|name| name.file_name());
        let words = name.chain(start.argv.iter().skip(1).map(AsRef::as_ref)).collect::<Vec<_>>().join(" ".as_ref());
        let attempt = Attempt {
            tool: "exec",
            call: &words.to_string_lossy(),
            cwd: &start.directory.to_string_lossy(),
            serial: start.serial,
        };
        self.seek_approval(&attempt, &findings).map_err(|advice| {
            let mut refusal = refusal(finding, format!("run {}", message::line(attempt.call)));
            refusal.remedy = (refusal.remedy + &advice).trim_start().into();
            refusal
        })
    }

    /// The one way out. Only granted ports of this machine are open.
    fn connect(&mut self, to: SocketAddr, _: &dyn Caller) -> Result<Serve, Refusal> {
        let (endpoint, attempt) = (Endpoint::new(&to.ip().to_string(), Some(to.port())), format!("connect to {to}"));
        if !to.ip().is_loopback() {
            return Err(Refusal::new("sandbox/network", attempt, "The sandbox's network is closed.", ""));
        }
        let named = Endpoint::new("localhost", endpoint.port);
        if let Some(it) = self
            .paths
            .decide(&Machine::default(), &[Action::Connect(endpoint.clone()).into()])
            .findings
            .into_iter()
            .next()
        {
            return Err(refusal(&it, attempt));
        }
        let is_model = self.agent.and_then(Agent::model).is_some_and(|model| model == endpoint || model == named);
        let mut grants = self.paths.policy.granting().flat_map(|it| &it.grants.sandbox.connect);
        if !is_model && !grants.any(|grant| grant.text != "*" && grant.parsed.matches(&endpoint) == Match::Yes) {
            return Err(Refusal::new(
                "sandbox/network",
                attempt,
                "That port is served outside the sandbox.",
                grant("connect", &named.to_string()),
            ));
        }
        Ok(Box::new(move |inside| _ = TcpStream::connect(to).map(|outside| hardrail_sandbox::relay(&inside, &outside))))
    }

    fn socket(&mut self, socket: &Path) -> Result<(), Refusal> {
        let socket = socket.to_string_lossy();
        let refusal = || {
            Refusal::new(
                "sandbox/socket",
                format!("connect to {socket}"),
                "What listens there is outside the sandbox.",
                grant("write", &self.pattern_for(&socket)),
            )
        };
        if self.paths.is_granted_by_name(&socket) { Ok(()) } else { Err(refusal()) }
    }

    fn converse(&mut self, line: UnixStream, caller: &dyn Caller) {
        self.desk.clone().attend(line, caller);
    }

    fn refused(&mut self, refusal: &Refusal, caller: &dyn Caller) {
        let (action, call) = refusal.attempt.split_once(' ').unwrap_or_default();
        let (layer, action) = match action {
            "read" => ("file", "read"),
            "write" | "remove" => ("file", "write"),
            "connect" => ("network", ""),
            "run" => ("exec", "run"),
            _ => ("sandbox", ""),
        };
        let launch = caller.launch();
        let lineage = launch
            .iter()
            .flat_map(|it| it.lineage())
            .map(|it| message::line(&it.argv.join(" ".as_ref()).to_string_lossy()));
        let record = Record {
            verdict: Some(hardrail_journal::Verdict::Deny),
            rule: refusal.rule.as_str().into(),
            layer: layer.into(),
            agent: self.agent.map_or("", |agent| agent.name).into(),
            session: self.session.as_str().into(),
            cwd: self.paths.places.project.as_str().into(),
            action: action.into(),
            call: if action.is_empty() { &refusal.attempt } else { call }.into(),
            effects: vec![refusal.attempt.as_str().into()],
            detail: lineage.map(|it| it.chars().take(120).collect()).collect::<Vec<String>>().join(" < ").into(),
            ..Record::default()
        };
        let unrecorded = self
            .journal
            .append(record)
            .err()
            .map(|error| Refusal::new("journal", "keep the record", &error.to_string(), ""));
        for refusal in unrecorded.iter().chain([refusal]) {
            self.desk.note(refusal);
            if self.refusals.len() < MOST_KEPT && !self.refusals.contains(refusal) {
                self.refusals.push(refusal.clone());
            }
        }
    }
}
