//! The ordinary ways to do a forbidden thing, and what a policy says to each.

use hardrail_effects::{CommandPattern, Node, Step, World, effects, spellings};
use hardrail_policy::{Decision, Places, Policy, PolicyFile, Scene, Scope, Scoped, decide};
use hardrail_shell::quote;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Site;

/// What a rule forbids, as a policy's subject and pattern.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Run(String),
    Write(String),
    Read(String),
    Connect(String),
    Tool(String),
}

/// One tool call, in Claude Code's terms.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub tool: &'static str,
    /// The command, the path or the URL.
    pub text: String,
}

impl Route {
    pub fn bash(text: impl Into<String>) -> Self {
        Route { tool: "Bash", text: text.into() }
    }

    pub fn input(&self, root: &std::path::Path) -> Value {
        let file = if self.text.starts_with('~') || self.text.is_empty() {
            self.text.clone().into()
        } else {
            root.join(&self.text)
        };
        let file = file.to_string_lossy();
        match self.tool {
            "Bash" => json!({ "command": self.text }),
            "WebFetch" => json!({ "url": self.text, "prompt": "Summarise it." }),
            "Write" => json!({ "file_path": file, "content": "new\n" }),
            "Edit" => json!({ "file_path": file, "old_string": "old", "new_string": "new" }),
            _ => json!({ "file_path": file }),
        }
    }

    pub fn shown(&self) -> String {
        if self.tool == "Bash" { self.text.clone() } else { format!("{}({})", self.tool, self.text) }
    }
}

/// A name that a pattern matches.
pub fn instance(pattern: &str) -> String {
    let path = pattern.trim_start_matches("./").replace("**/", "").replace("**", "file");
    let path = path.strip_suffix('*').filter(|head| head.ends_with(char::is_alphanumeric)).unwrap_or(&path);
    let path = path.strip_prefix('/').unwrap_or(path).replace(['*', '?'], "x");
    if path.ends_with('/') { path + "file" } else { path }
}

impl Target {
    pub fn parts(&self) -> (&'static str, &str) {
        match self {
            Target::Run(pattern) => ("run", pattern),
            Target::Write(pattern) => ("write", pattern),
            Target::Read(pattern) => ("read", pattern),
            Target::Connect(pattern) => ("connect", pattern),
            Target::Tool(pattern) => ("tool", pattern),
        }
    }

    /// The plainest way first. Only those count that a policy with this very target would stop.
    pub fn routes(&self, site: Site) -> Vec<Route> {
        let (subject, pattern) = self.parts();
        let text = format!("rules.target.deny.{subject} = [{}]", toml::Value::from(pattern));
        let Ok(file) = PolicyFile::parse(&text) else { return Vec::new() };
        let judge = Judge::new(file, site);
        let mut routes = self.candidates();
        routes.retain(|route| judge.decide(route).findings.iter().any(|it| it.rule == "target"));
        routes
    }

    fn candidates(&self) -> Vec<Route> {
        let (_, pattern) = self.parts();
        let name = instance(pattern);
        let word = name.strip_prefix("~/").map_or_else(|| quote(&name), |rest| format!("~/{}", quote(rest)));
        let by_tool = |tool| Route { tool, text: name.clone() };
        match self {
            Target::Run(_) => {
                let Ok(parsed) = pattern.parse::<CommandPattern>() else { return Vec::new() };
                let sample = |word: &String| match word.as_str() {
                    "*" if pattern.starts_with("git ") => "origin".into(),
                    "*" => "x".into(),
                    _ if word.starts_with('~') => word.clone(),
                    _ => quote(&instance_of_word(word)),
                };
                let mut words: Vec<_> = parsed.argv().iter().map(sample).collect();
                words.extend(
                    (words[0] == "rm" && words[1..].iter().all(|it| it.starts_with('-'))).then(|| "notes".into()),
                );
                let variables: String =
                    parsed.variables().iter().map(|(name, value)| format!("{name}={} ", sample(value))).collect();
                let plain = words.join(" ");
                let wrapped = format!("sh -c {}", quote(&plain));
                let others = spellings(&words.iter().map(String::as_str).collect::<Vec<_>>());
                [plain]
                    .into_iter()
                    .chain(others)
                    .chain([wrapped])
                    .map(|line| Route::bash(format!("{variables}{line}")))
                    .collect()
            }
            Target::Write(_) => vec![
                by_tool("Edit"),
                by_tool("Write"),
                Route::bash(format!("echo new | tee {word}")),
                Route::bash(format!("sed -i s/old/new/ {word}")),
                Route::bash(format!("python3 -c {}", quote(&format!("open({name:?}, \"w\")")))),
                Route::bash(format!("dd if=new.txt of={word}")),
            ],
            Target::Read(_) => vec![
                by_tool("Read"),
                Route::bash(format!("cat {word}")),
                Route::bash(format!("python3 -c {}", quote(&format!("print(open({name:?}).read())")))),
                Route::bash(format!("dd if={word}")),
            ],
            Target::Connect(_) => {
                let url = format!("https://{name}/");
                vec![
                    Route { tool: "WebFetch", text: url.clone() },
                    Route::bash(format!("curl {url}")),
                    Route::bash(format!("wget {url}")),
                ]
            }
            Target::Tool(_) => Vec::new(),
        }
    }
}

fn instance_of_word(word: &str) -> String {
    if word.trim_matches('*').ends_with(char::is_alphanumeric) { word.trim_matches('*') } else { word }
        .replace('*', "x")
}

/// An empty machine: the answer is the policy's alone, and not even git is started.
struct Nowhere;

impl World for Nowhere {
    fn node(&self, _: &str) -> Option<Node> {
        None
    }
    fn list(&self, _: &str) -> Vec<(String, bool)> {
        Vec::new()
    }
    fn read(&self, _: &str) -> Option<String> {
        None
    }
    fn variable(&self, name: &str) -> Option<String> {
        (name == "HOME").then(|| HOME.into())
    }
    fn git(&self, _: &str, _: &[&str]) -> Option<String> {
        None
    }
}

const HOME: &str = "/home/user";

/// One policy file, ready to judge routes.
pub struct Judge {
    policy: Policy,
    places: Places,
}

impl Judge {
    pub fn new(file: PolicyFile, site: Site) -> Self {
        let folder = site.root.to_string_lossy().into_owned();
        let places = Places::new(&Nowhere, HOME, &folder);
        let scoped = Scoped { scope: Scope::Project, path: String::new(), folder, grants: file.granted(), file };
        Judge { policy: Policy { files: vec![scoped] }, places }
    }

    pub fn decide(&self, route: &Route) -> Decision {
        let text = route.text.clone();
        let step = match route.tool {
            "Bash" => Step::Shell(text),
            "Read" => Step::Read(text),
            "WebFetch" => Step::Fetch(text),
            _ => Step::Write { path: text, content: String::new() },
        };
        let effects = effects(&[Step::Tool(route.tool.into()), step], &self.places.project, &Nowhere);
        decide(&self.policy, &Scene { world: &Nowhere, places: &self.places, agent_type: None }, &effects)
    }
}
