//! The sandbox's warden: it answers from the policy, and keeps the record.

use std::{
    cell::LazyCell,
    collections::HashSet,
    net::{SocketAddr, TcpStream},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    sync::Arc,
};

use hardrail_effects::{Action, Endpoint, Match, Repository, World, glob, path};
use hardrail_journal::{Journal, Record};
use hardrail_policy::{Finding, Place, Verdict, known};
use hardrail_sandbox::{Access, Anyone, Caller, FileRequest, Launch, Plan, Refusal, Ruling, Serve, Start, Warden};

use super::{
    agent::{Agent, SESSION_CODE},
    checkout::{Checkouts, MOVES, is_git, is_stored},
    gate::Gate,
    line::Desk,
    paths::{Act, Paths, patterns},
    reviews,
};
use crate::{guard::Guard, machine::Machine, message};

/// These look into a file only to compare it with what git has.
const COMPARES: &str = "status|add|commit|diff|diff-index|diff-files|update-index|describe";
/// Past this, refusals are no longer kept for the summary.
const MOST_KEPT: usize = 1000;

pub struct Supervisor {
    pub paths: Paths,
    pub agent: Option<&'static Agent>,
    desk: Arc<Desk>,
    journal: Journal,
    session: String,
    checkouts: Checkouts,
    gate: Gate,
    /// Files with a protected name that were made inside, where that name protects nothing of the person's.
    own_work: HashSet<String>,
    refusals: Vec<Refusal>,
}

impl Supervisor {
    pub fn new(guard: Guard, paths: Paths, agent: Option<&'static Agent>, hook: Option<String>, plan: &Plan) -> Self {
        let (journal, session) = (Journal::under(Path::new(&guard.homes.state)), format!("run-{}", std::process::id()));
        let gate = Gate::new(hook.is_none());
        let desk = Arc::new(Desk::new(guard.homes, agent, hook, plan));
        Supervisor {
            paths,
            agent,
            desk,
            journal,
            session,
            checkouts: Checkouts::default(),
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

    fn rule_on(&mut self, act: &Act, caller: &dyn Caller) -> Ruling {
        let launch = LazyCell::new(|| caller.launch());
        if act.access != Access::Read {
            if !self.paths.is_writable(act) && !self.adds_worktree(act, caller) {
                return self.outside(act);
            }
            if self.paths.is_in_git(act.path) {
                self.checkouts.note_tips(&self.paths.places.project);
                if act.path.ends_with("/commondir") {
                    self.paths.places.forget_worktrees();
                }
            }
            if let Some(refusal) = self.foreign_pointer(act, caller).or_else(|| self.foreign_session(act)) {
                return Ruling::Refuse(refusal);
            }
        } else if act.path.ends_with("/info/exclude")
            && self.paths.is_in_git(act.path)
            && launch.as_ref().is_some_and(|it| is_git(it, "add|stash|clean"))
        {
            return Ruling::Extend(self.unreadable_untracked());
        }
        let could_object = self.paths.could_object(act);
        if !could_object && !cfg!(debug_assertions) || self.own_work.contains(act.path) && self.paths.is_state(act.path)
        {
            return Ruling::Allow;
        }
        let mut findings = self.paths.findings(act, self.own_work.contains(act.path), &|| launch.clone());
        debug_assert!(could_object || findings.is_empty(), "the sieve let {} through: {findings:?}", act.path);
        if findings.is_empty() {
            if could_object && act.access == Access::Create && self.paths.is_scratch(act.path) {
                self.own_work.insert(act.path.into());
            }
            // A mask is for all, so it must not be lifted for one.
            let is_for_all = !could_object
                || act.access != Access::Read
                || self.paths.findings(act, self.own_work.contains(act.path), &|| None).is_empty();
            return if is_for_all { Ruling::Allow } else { Ruling::Except };
        }
        if let Some(launch) = launch.as_ref().filter(|_| act.access != Access::Link) {
            findings.retain(|finding| {
                finding.verdict == Verdict::Deny || !self.desk.was_put_to_person(&finding.rule, launch)
            });
            if findings.is_empty() || self.is_excepted(act, &findings, launch, caller) {
                return Ruling::Except;
            }
        }
        let refusal = self.explain(act, &findings[0]);
        let is_reviewed = findings.iter().all(|it| it.source.is_none())
            && match path::name(act.path) {
                "config" | "config.worktree" => known::is_git_control(act.path) && !act.path.contains("/hooks/"),
                ".claude.json" => {
                    launch.as_ref().is_some_and(|launch| self.agent.is_some_and(|agent| agent.is(launch)))
                }
                _ => false,
            };
        match act.access {
            Access::Attributes if is_reviewed => Ruling::Allow,
            Access::Create | Access::Change if is_reviewed => Ruling::Review(refusal),
            _ => Ruling::Refuse(refusal),
        }
    }

    fn is_excepted(&mut self, act: &Act, findings: &[Finding], launch: &Launch, caller: &dyn Caller) -> bool {
        let only = |rules: &str| findings.iter().all(|it| it.source.is_none() && glob::any(rules, &it.rule));
        if let Some(agent) = self.agent.filter(|agent| self.paths.is_state(act.path) && agent.is(launch)) {
            let is_data = only("guard/*") && glob::any("*/plugins/store|*/plugins/store/*", act.path);
            return is_data || only("secrets/*") && glob::any(agent.logins, path::name(act.path));
        }
        if only("persistence/git-hook") {
            // A repository that was made inside the project may be deleted again, and husky installs its own hooks.
            let is_nested =
                act.access == Access::Remove && act.path.contains("/.git/") && !self.paths.is_in_git(act.path);
            let is_husky = act.path.contains("/.husky/_")
                && launch.lineage().any(|it| it.argv.first().is_some_and(|it| Path::new(it).ends_with("husky")));
            let is_dropped = act.access == Access::Remove
                && act.path.contains("/worktrees/")
                && self.is_real_git(caller, launch, "worktree");
            if is_nested || is_husky || is_dropped {
                return true;
            }
        }
        if act.path.contains("/.git/")
            || self.paths.is_state(act.path)
            || self.paths.place(act.path) != Place::Project
            || findings.iter().any(|it| it.rule.starts_with("secrets/"))
        {
            return false;
        }
        if act.access == Access::Read {
            let machine = Machine::default();
            let is_known = || {
                self.checkouts.has_touched(act.path)
                    || Repository::holding(&machine, act.path).is_some_and(|it| is_stored(&machine, &it.root, act.path))
            };
            return self.is_real_git(caller, launch, &format!("{MOVES}|{COMPARES}"))
                && !launch.argv.contains(&"--no-index".into())
                && is_known();
        }
        // The folder of a worktree is the person's word for a copy, and deleting a copy loses no protected file.
        let is_copy = act.access == Access::Remove && self.is_real_git(caller, launch, "worktree remove");
        is_copy
            || self.is_real_git(caller, launch, MOVES) && {
                self.checkouts.note_tips(&self.paths.places.project);
                if !act.is_folder {
                    self.checkouts.admit(act.path, launch);
                }
                true
            }
    }

    /// Not a script or a copy by that name, and with nothing loaded into it.
    fn is_real_git(&self, caller: &dyn Caller, launch: &Launch, subcommands: &str) -> bool {
        let is_installed = |file: PathBuf| {
            file.ends_with("git") && file.to_str().is_some_and(|file| self.paths.place(file) == Place::Outside)
        };
        let loads = |variable: &std::ffi::OsString| match variable.to_string_lossy().split_once('=') {
            Some(("LD_PRELOAD" | "LD_AUDIT", files)) => !files.is_empty(),
            Some(("LD_LIBRARY_PATH", folders)) => folders
                .split(':')
                .any(|it| it.starts_with('/') && self.paths.place(&path::join(it, "lib")) != Place::Outside),
            _ => false,
        };
        is_git(launch, subcommands)
            && caller.executable().is_some_and(is_installed)
            && !caller.environment().iter().any(loads)
    }

    /// `git worktree add ../name` makes a new part of the project. Elsewhere, a new folder could be one that is run from.
    fn adds_worktree(&mut self, act: &Act, caller: &dyn Caller) -> bool {
        let is_sibling = path::parent(act.path) == path::parent(&self.paths.places.project)
            && !glob::any(".*|bin|sbin|lib|go", path::name(act.path));
        let adds = act.access == Access::Create
            && act.is_folder
            && is_sibling
            && caller.launch().is_some_and(|it| self.is_real_git(caller, &it, "worktree add"));
        self.paths.places.added.extend(adds.then(|| glob::escape(act.path)));
        adds
    }

    /// These two files tell git to take its settings from another folder.
    fn foreign_pointer(&self, act: &Act, caller: &dyn Caller) -> Option<Refusal> {
        let is_pointer = act.path.ends_with("/.git") && !act.is_folder
            || act.path.ends_with("/commondir") && act.path.contains("/.git/");
        let is_gits = |launch: Arc<Launch>| {
            launch.lineage().take(3).any(|it| is_git(it, "worktree|submodule|submodule--helper"))
                && self.is_real_git(caller, &launch, "*")
        };
        let is_foreign = is_pointer
            && act.access != Access::Remove
            && !self.paths.is_scratch(act.path)
            && !caller.launch().is_some_and(is_gits);
        let reason = "It tells git where to find its hooks and settings.";
        is_foreign.then(|| Refusal::new("sandbox/git", attempt(act), reason, "Use `git worktree` or `git submodule`."))
    }

    /// Another session may be running outside any sandbox.
    fn foreign_session(&mut self, act: &Act) -> Option<Refusal> {
        if act.is_folder || !self.paths.is_state(act.path) || !glob::any(SESSION_CODE, act.path) {
            return None;
        }
        if matches!(act.access, Access::Create | Access::Remove) {
            self.own_work.insert(act.path.into());
        }
        let reason = "Another session of the agent runs it.";
        (!self.own_work.contains(act.path)).then(|| Refusal::new("sandbox/session", attempt(act), reason, ""))
    }

    /// Lines for git's list of what to pass over, as one unreadable file would fail all of `git add -A`.
    fn unreadable_untracked(&mut self) -> Vec<u8> {
        let project = self.paths.places.project.clone();
        let listing =
            Machine::default().git(&project, &["ls-files", "--others", "--exclude-standard", "-z"]).unwrap_or_default();
        let is_unreadable = |file: &&str| {
            let act = Act { access: Access::Read, path: &path::join(&project, file), aliases: &[], is_folder: false };
            matches!(self.rule_on(&act, &Anyone), Ruling::Refuse(_))
        };
        listing
            .split_terminator('\0')
            .filter(is_unreadable)
            .flat_map(|file| format!("\n/{}", glob::escape(file)).into_bytes())
            .collect()
    }

    fn outside(&self, act: &Act) -> Ruling {
        // Python tries this beside each module, others to see if namespaces work, and who cannot link will copy.
        if glob::any("*/__pycache__*|/proc/*", act.path) || act.access == Access::Link {
            return Ruling::Decline;
        }
        let folder = path::parent(act.path)
            .filter(|folder| !act.is_folder && !path::within(folder, &self.paths.places.home) && *folder != "/dev");
        let reason = "It is outside the project, scratch and the caches.";
        let mut pattern = self.pattern_for(folder.unwrap_or(act.path));
        // A file is often saved by way of a draft beside it.
        if let Some(at) = pattern.find(".tmp.").filter(|_| folder.is_none()) {
            pattern.replace_range(at.., "*");
        }
        Ruling::Refuse(Refusal::new("sandbox/write", attempt(act), reason, grant("write", &pattern)))
    }

    fn explain(&self, act: &Act, finding: &Finding) -> Refusal {
        let remedy = match finding.rule.as_str() {
            "secrets/expose" => grant("read", &self.pattern_for(act.path)),
            _ => finding.instead.clone().unwrap_or_default(),
        };
        let reason = if finding.rule == "secrets/expose" {
            "It holds credentials."
        } else {
            finding.reason.as_deref().unwrap_or("The policy forbids it.")
        };
        Refusal::new(&finding.rule, attempt(act), reason, remedy)
    }

    /// As a policy would spell it.
    fn pattern_for(&self, path: &str) -> String {
        let in_home = || path::below(&self.paths.places.home, path).map(|relative| format!("~/{relative}"));
        glob::escape(
            &path::below(&self.paths.places.project, path)
                .map(str::to_owned)
                .or_else(in_home)
                .unwrap_or(format!("/{path}")),
        )
    }
}

fn attempt(act: &Act) -> String {
    let verb = match act.access {
        Access::Read => "read",
        Access::Remove => "remove",
        _ => "write",
    };
    format!("{verb} {}", act.path)
}

fn grant(key: &str, value: &str) -> String {
    format!(
        "The user can grant it in hardrail.toml with `[sandbox] {key} = [{}]`, then `hardrail trust` and a new run.",
        serde_json::Value::from(value)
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
            Ok(Some(it)) => {
                Err(Refusal::new(&it.rule, it.detail, &it.reason.unwrap_or_default(), it.instead.unwrap_or_default()))
            }
            Err(reason) => Err(Refusal::new("sandbox/git", attempt, reason, "")),
        }
    }

    /// To git, a masked file that it tracks would look changed, now or after a switch of branches.
    fn may_mask(&mut self, files: &[PathBuf]) -> bool {
        let project = &self.paths.places.project;
        let listed: Vec<_> = patterns(&self.paths.policy, false)
            .map(|(scoped, it)| (it.parsed.base(scoped, &self.paths.places), it))
            .collect();
        let files = files.iter().filter_map(|file| file.to_str()).filter(|file| path::within(project, file));
        let files: Vec<&str> =
            files.filter(|file| listed.iter().any(|(base, it)| it.parsed.matches(base, file, || true))).collect();
        files.is_empty()
            || Machine::default()
                .git(project, &[&["--literal-pathspecs", "ls-files", "--"], &files[..]].concat())
                .is_none_or(|tracked| tracked.is_empty())
    }

    fn start(&mut self, start: &Start, caller: &dyn Caller) -> Result<(), Refusal> {
        let launch = LazyCell::new(|| caller.launch());
        let is_agents_own =
            || self.agent.is_some_and(|agent| start.serial == 0 || launch.as_ref().is_some_and(|it| agent.is(it)));
        let mut findings = self.gate.findings(&self.paths, start, caller, &is_agents_own);
        findings.retain(|it| {
            it.verdict == Verdict::Deny
                || !launch.as_ref().is_some_and(|launch| self.desk.was_put_to_person(&it.rule, launch))
        });
        let Some(finding) = findings.into_iter().next() else { return Ok(()) };
        let name = start.names.iter().take(1).filter_map(|name| name.file_name());
        let words = name.chain(start.argv.iter().skip(1).map(AsRef::as_ref)).collect::<Vec<_>>().join(" ".as_ref());
        let attempt = format!("run {}", message::line(&words.to_string_lossy()));
        Err(Refusal::new(
            &finding.rule,
            attempt,
            finding.reason.as_deref().unwrap_or("The policy forbids it."),
            finding.instead.unwrap_or_default(),
        ))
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
            return Err(Refusal::new(
                &it.rule,
                attempt,
                &it.reason.unwrap_or_default(),
                it.instead.unwrap_or_default(),
            ));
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
