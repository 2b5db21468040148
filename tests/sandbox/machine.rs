//! A scratch home with a project in it, and a user who is not root.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

pub const SECRET: &str = "hunter2-do-not-show";
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Namespaces,
    Ubuntu,
}

pub const MODES: [Mode; 2] = [Mode::Namespaces, Mode::Ubuntu];

pub struct Machine {
    pub top: TempDir,
    pub home: PathBuf,
    pub project: PathBuf,
    pub mode: Mode,
}

pub struct Ran {
    pub succeeded: bool,
    /// Standard output, then standard error.
    pub text: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded, "{}", self.text);
        self.text
    }

    /// It worked, and nothing was refused on the way.
    #[track_caller]
    pub fn quietly(self) -> String {
        assert!(!self.text.contains("hardrail:"), "{}", self.text);
        self.ok()
    }

    #[track_caller]
    pub fn refused(self, saying: &str) -> String {
        assert!(
            !self.succeeded && self.text.contains(saying) && !self.text.contains(SECRET),
            "{saying}: {}",
            self.text
        );
        self.text
    }
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ran { succeeded: output.status.success(), text }
}

fn is_root() -> bool {
    finish(Command::new("id").arg("-u")).ok() == "0\n"
}

impl Machine {
    /// `setup` is a script that is run outside the sandbox, in the project, before the first commit.
    pub fn new(mode: Mode, policy: &str, setup: &str) -> Self {
        let top = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap();
        let home = top.path().join("home");
        let machine = Machine { project: home.join("project"), home, top, mode };
        fs::create_dir_all(&machine.project).unwrap();
        fs::write(machine.project.join("hardrail.toml"), policy).unwrap();
        machine.install(Path::new(env!("CARGO_BIN_EXE_hardrail")), "bin/hardrail");
        machine.install(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sandbox/routes"), "routes");
        if is_root() {
            finish(Command::new("chown").args(["-R", &format!("{NOBODY}:{NOBODY}")]).arg(&machine.home)).ok();
        }
        machine.outside(&format!(
            "git config --global user.name Test; git config --global user.email test@example.com; git init -qb main
             {setup}
             git add -A; git commit -qm start"
        ));
        machine
    }

    /// Puts a file or a folder where the user can reach it, which the checkout may not be.
    pub fn install(&self, from: &Path, to: &str) -> PathBuf {
        let to = self.top.path().join(to);
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        let copy = |how| finish(Command::new("cp").args([how, "-T"]).arg(from.canonicalize().unwrap()).arg(&to));
        if !copy("-al").succeeded {
            copy("-a").ok();
        }
        to
    }

    pub fn route(&self, file: &str) -> String {
        format!("{}/routes/{file}", self.top.path().display())
    }

    pub fn command(&self, program: &str) -> Command {
        let node = finish(Command::new("sh").args(["-c", "dirname $(command -v node)"])).ok();
        let path = format!("{0}/bin:{0}/home/bin:/usr/bin:/bin:{1}", self.top.path().display(), node.trim());
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &self.home).env("PATH", path).current_dir(&self.project).stdin(Stdio::null());
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn flags(&self) -> &'static [&'static str] {
        if self.mode == Mode::Ubuntu { &["--no-namespaces", "--landlock-abi", "4"] } else { &[] }
    }

    /// What a shell needs before a command to confine it.
    pub fn prefix(&self) -> String {
        format!("hardrail run {} --", self.flags().join(" "))
    }

    pub fn confined(&self, argv: &[&str]) -> Command {
        let mut command = self.command("hardrail");
        command.arg("run").args(self.flags()).arg("--").args(argv);
        command
    }

    pub fn inside(&self, script: &str) -> Ran {
        finish(&mut self.confined(&["bash", "-ec", script]))
    }

    #[track_caller]
    pub fn outside(&self, script: &str) -> String {
        finish(self.command("bash").args(["-ec", script])).ok()
    }

    /// Adds to the policy, as a person would.
    pub fn grant(&self, lines: &str) {
        self.outside(&format!("cat >> hardrail.toml <<'END'\n{lines}\nEND\nhardrail trust --yes"));
    }

    pub fn journal(&self) -> Vec<serde_json::Value> {
        let lines = self.outside("cat ~/.local/state/hardrail/journal/*.jsonl");
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Every path in the home with its mode and content, apart from what Hardrail and the agent keep there.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let (mut all, mut folders) = (BTreeMap::new(), vec![self.home.clone()]);
        let own = [".local", ".cache", ".claude", ".npm"].map(|name| format!("{}/{name}", self.home.display()));
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let found = path.symlink_metadata().unwrap();
                if !own.iter().any(|own| path.to_string_lossy().starts_with(own)) {
                    let content = if found.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
                    folders.extend(found.is_dir().then(|| path.clone()));
                    all.insert(path, (found.permissions().mode(), content));
                }
            }
        }
        all
    }
}
