//! The policy as a Seatbelt profile. Nothing can be asked at run time, so an ask is a denial and no tool is excepted.

use std::{path::Path, process::ExitStatus};

use hardrail_effects::{glob, path};
use hardrail_policy::{PathPattern, Scoped, known};
use hardrail_sandbox::{
    Error, Plan,
    seatbelt::{self, Clause, Kind, Profile},
};

use super::{agent::Agent, paths::Paths};
use crate::machine::Machine;

pub fn run(plan: Plan, paths: &Paths, agent: Option<&Agent>, proxy_port: u16) -> Result<ExitStatus, Error> {
    let mut profile = profile(paths, agent);
    profile.ports.push(proxy_port);
    let file = paths.keep("sb", &profile.to_string()).map_err(|error| Error::Unenforceable(format!("{error:#}")))?;
    let (file, scratch) = (Path::new(&file), tempfile::tempdir()?);
    let forbidden = file.with_extension(std::process::id().to_string());
    seatbelt::canary(seatbelt::SANDBOX_EXEC.as_ref(), file, &scratch.path().join("canary"), &forbidden)?;
    scratch.close()?;
    seatbelt::run(plan, file)
}

fn profile(paths: &Paths, agent: Option<&Agent>) -> Profile {
    let (places, policy, machine) = (&paths.places, &paths.policy, Machine::default());
    let under = |folder: &str, names: &[&str]| -> Vec<String> {
        names
            .iter()
            .flat_map(|names| names.split('|'))
            .map(|name| path::join(&glob::escape(folder), name.trim_start_matches('/')))
            .collect()
    };
    let trees: Vec<&String> = places
        .worktrees(&machine)
        .iter()
        .chain([&places.project])
        .filter(|tree| !path::within(tree, &places.home))
        .collect();
    // A pattern holds in each of the project's work trees.
    let listed = |scoped: &Scoped, patterns: &[PathPattern]| -> Vec<String> {
        let spelled = patterns.iter().flat_map(|pattern| {
            let base = pattern.parsed.base(scoped, places);
            let mirrors = path::below(&places.project, base)
                .into_iter()
                .flat_map(|inner| trees.iter().map(move |tree| path::join(tree, inner)));
            mirrors
                .chain([base.to_owned()])
                .map(|base| path::normal(&path::join(&glob::escape(&base), &pattern.parsed.glob)))
        });
        spelled.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    };
    let clause = |kind, paths: &[&[String]], except: &[&[String]]| Clause {
        kind,
        paths: paths.concat(),
        except: except.concat(),
    };
    let also = policy.granting().flat_map(|it| {
        it.grants.also.iter().map(|also| {
            also.strip_prefix("~/").map_or(path::join(&it.folder, also), |rest| path::join(&places.home, rest))
        })
    });
    let project: Vec<String> = trees
        .iter()
        .copied()
        .chain(&paths.git)
        .cloned()
        .chain(also)
        .map(|it| glob::escape(&path::real(&machine, &it)))
        .chain(places.added.clone())
        .collect();
    let temporary =
        [under("/", known::TEMPORARY), places.temporary.iter().map(|it| glob::escape(it)).collect()].concat();
    let tools =
        [under(&places.home, known::CACHES), agent.map(|agent| agent.state(&places.home)).unwrap_or_default()].concat();
    let written: Vec<String> = policy.granting().flat_map(|it| listed(it, &it.grants.sandbox.write)).collect();
    let read: Vec<String> = policy.granting().flat_map(|it| listed(it, &it.grants.sandbox.read)).collect();
    let git: Vec<String> = paths.git.iter().map(|git| glob::escape(git)).collect();

    let in_ours = |names: &[&str]| -> Vec<String> {
        trees
            .iter()
            .copied()
            .chain([&places.home])
            .flat_map(|top| under(top, &["**"]))
            .flat_map(|top| names.iter().map(move |name| path::join(&top, name)))
            .collect()
    };
    let guarded: Vec<String> = places
        .guarded
        .iter()
        .map(|it| glob::escape(it))
        .chain(in_ours(known::GUARD))
        .chain(in_ours(known::GIT_CONTROL))
        .collect();
    let credentials = [
        under(&places.home, known::CREDENTIALS),
        under("/", &["**"])
            .iter()
            .flat_map(|any| known::CREDENTIAL_NAMES.split('|').map(move |name| path::join(any, name)))
            .collect(),
    ]
    .concat();
    let mut public: Vec<String> = known::PUBLIC_NAMES
        .split('|')
        .chain([".ssh/config", "node_modules"])
        .map(|name| path::join("/**", name))
        .collect();
    // Seatbelt cannot tell the agent from what it starts.
    public.extend(
        agent
            .iter()
            .flat_map(|agent| agent.state(&places.home).into_iter().map(|state| path::join(&state, agent.logins)))
            .filter(|it| !it.ends_with('/')),
    );
    let own_files =
        under("/", &["**/.claude.json|**/.claude/shell-snapshots|**/.claude/plugins/store|**/.git/hooks/*.sample"]);

    let mut clauses = vec![
        clause(Kind::AllowWrite, &[&temporary], &[&[glob::escape(&places.home)]]),
        clause(Kind::AllowWrite, &[&project, &tools, &written], &[]),
        clause(Kind::AllowSockets, &[&project, &written], &[]),
        clause(Kind::DenyWrite, &[&guarded], &[&own_files]),
        clause(Kind::DenyRead, &[&credentials], &[&public, &read]),
    ];
    let mut protected = [
        under(&places.project, known::GUARD),
        under(&places.project, known::GIT_CONTROL),
        under(&places.home, known::GUARD),
    ]
    .concat();
    for (scoped, rule) in policy
        .files
        .iter()
        .flat_map(|it| it.file.rules.values().map(move |rule| (it, rule)))
        .filter(|(_, rule)| rule.agents.is_empty())
    {
        let lists = |subjects: &Option<Box<hardrail_policy::Subjects>>| {
            subjects.as_ref().map_or([None, None], |it| {
                [&it.read, &it.write].map(|patterns| patterns.as_ref().map(|patterns| listed(scoped, patterns)))
            })
        };
        let [but_read, but_write] = lists(&rule.except).map(Option::unwrap_or_default);
        for [reads, writes] in [&rule.deny, &rule.ask].map(|subjects| lists(subjects).map(Option::unwrap_or_default)) {
            clauses.extend([
                clause(Kind::DenyRead, &[&reads], &[&but_read, &git]),
                clause(Kind::DenyWrite, &[&writes], &[&but_read, &but_write, &git]),
            ]);
            protected.extend(reads.into_iter().chain(writes));
        }
        let [reads, writes] = lists(&rule.only);
        clauses.extend(reads.map(|reads| clause(Kind::DenyRead, &[&project], &[&reads, &but_read, &git])));
        clauses.extend(writes.map(|writes| clause(Kind::DenyWrite, &[&project], &[&writes, &but_write, &git])));
    }
    // Moving a parent would take a protected path from under its pattern.
    let parents = protected
        .iter()
        .flat_map(|it| path::ancestors(it).skip(1))
        .filter(|parent| !parent.contains("**") && *parent != "/");
    clauses.push(clause(
        Kind::Pin,
        &[&parents.map(str::to_owned).collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>()],
        &[],
    ));
    let endpoints = policy
        .granting()
        .flat_map(|it| &it.grants.sandbox.connect)
        .map(|it| it.parsed.0.clone())
        .chain(agent.into_iter().flat_map(Agent::model).map(|it| it.parsed.0));
    let is_open = |endpoint: &hardrail_effects::Endpoint| {
        endpoint.is_loopback()
            && paths.decide(&machine, &[hardrail_effects::Action::Connect(endpoint.clone()).into()]).findings.is_empty()
    };
    Profile { clauses, ports: endpoints.filter(is_open).filter_map(|it| it.port).collect() }
}

#[cfg(test)]
mod tests {
    use hardrail_policy::{Grants, PolicyFile, Scope};

    use super::*;
    use crate::{guard::Guard, homes::Homes};

    /// Reads the profile as Seatbelt would: whether the path can be read, written and moved.
    fn rights(profile: &Profile, file: &str) -> String {
        let mut rights = ["r", "", "m"];
        for Clause { kind, paths, except } in &profile.clauses {
            let end = if *kind == Kind::Pin { "$" } else { "(/|$)" };
            let matches = |glob: &String| {
                regex_lite::Regex::new(&format!("^{}{end}", seatbelt::regex(glob))).unwrap().is_match(file)
            };
            match kind {
                _ if !paths.iter().any(matches) || except.iter().any(matches) => {}
                Kind::AllowWrite => rights[1] = "w",
                Kind::DenyWrite => rights[1] = "",
                Kind::DenyRead => rights[..2].fill(""),
                Kind::Pin => rights[2] = "",
                Kind::AllowSockets => {}
            }
        }
        rights[..if rights[1].is_empty() { 2 } else { 3 }].concat()
    }

    #[test]
    fn the_profile_says_what_the_policy_says() {
        let (home, project) = ("/Users/dev", "/Users/dev/my app (2)");
        let own = |name| path::join(home, name);
        let homes = Homes {
            home: home.into(),
            config: own(".config/hardrail"),
            state: own(".local/state/hardrail"),
            claude: own(".claude"),
        };
        let mut guard = Guard::open(homes, project, project).unwrap();
        let file = PolicyFile::parse(
            "[rules.a]\ndeny.write = ['lib/gen/', '*.lock']\ndeny.read = ['data/']\nexcept.read = ['data/a.csv']",
        )
        .unwrap();
        guard.policy.files = vec![Scoped {
            scope: Scope::Project,
            path: String::new(),
            folder: project.into(),
            file,
            grants: Grants::default(),
        }];
        let agent = Agent::named("claude");
        let profile = profile(&Paths::new(&guard, agent), agent);
        for (file, expected) in [
            ("src/main.rs", "rwm"),
            ("lib", "rw"),
            ("lib/gen/new.rs", "r"),
            ("LIB/Gen", "r"),
            ("deep/down/a.lock", "r"),
            ("data/b.csv", ""),
            ("data/a.csv", "rwm"),
            (".env", ""),
            (".env.example", "rwm"),
            ("hardrail.toml", "r"),
            (".git/hooks/pre-commit", "r"),
            (".git/index", "rwm"),
            ("../notes.txt", "r"),
            ("../.ssh/id_ed25519", ""),
            ("../.claude/settings.json", "r"),
            ("../.claude/projects/a", "rwm"),
            ("../.npm/a", "rwm"),
            ("/private/tmp/a", "rwm"),
        ] {
            assert_eq!(rights(&profile, &path::normal(&path::join(project, file))), expected, "{file}");
        }
    }
}
