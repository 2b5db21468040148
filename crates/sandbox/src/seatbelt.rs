//! The sandbox on macOS: a Seatbelt profile, applied by `sandbox-exec`. It has no supervisor, and so no exec gate.
//!
//! It is compiled and tested on every platform, but has not been run on a Mac.

use std::{
    fmt, fs, io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use crate::{Error, Plan};

pub const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// What is not allowed here is denied: the network, Apple Events and Launch Services among it.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read*)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd"))
(allow file-write-data file-ioctl (regex "^/dev/(null|zero|tty|ptmx|ttys[0-9]+|fd/[0-9]+)$"))
; TIOCSTI, which types into the terminal.
(deny file-ioctl (ioctl-command 2147578994))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow system-socket (socket-domain AF_UNIX))
"#;

/// Of the clauses that match, the last decides.
#[derive(Debug, Default)]
pub struct Profile {
    pub clauses: Vec<Clause>,
    /// The ports of this machine that can be connected to.
    pub ports: Vec<u16>,
}

/// Its paths are absolute globs, in which `**` stands for any folders. Letter case is ignored.
#[derive(Debug)]
pub struct Clause {
    pub kind: Kind,
    pub paths: Vec<String>,
    pub except: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// These cover all that is below a path too.
    AllowWrite,
    DenyWrite,
    DenyRead,
    AllowSockets,
    /// The very path cannot be moved, removed, or made as a symlink.
    Pin,
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(BASE)?;
        self.ports
            .iter()
            .try_for_each(|port| writeln!(out, "(allow network-outbound (remote ip \"localhost:{port}\"))"))?;
        // With no filter at all, a clause would cover everything.
        for Clause { kind, paths, except } in self.clauses.iter().filter(|clause| !clause.paths.is_empty()) {
            let end = if *kind == Kind::Pin { "$" } else { "(/|$)" };
            let any = |globs: &[String]| {
                let quoted =
                    globs.iter().map(|glob| format!("^{}{end}", regex(glob)).replace('\\', r"\\").replace('"', "\\\""));
                format!("(require-any{})", quoted.map(|regex| format!("\n  (regex \"{regex}\")")).collect::<String>())
            };
            let filter = if except.is_empty() {
                any(paths)
            } else {
                format!("(require-all {} (require-not {}))", any(paths), any(except))
            };
            match kind {
                Kind::AllowWrite => writeln!(out, "(allow file-write* file-link {filter})"),
                Kind::DenyWrite => writeln!(out, "(deny file-write* file-link {filter})"),
                Kind::DenyRead => writeln!(out, "(deny file-read-data file-write* file-link {filter})"),
                Kind::AllowSockets => writeln!(out, "(allow network-bind network-inbound network-outbound {filter})"),
                Kind::Pin => writeln!(
                    out,
                    "(deny file-write-unlink {filter})\n(deny file-write-create (require-all (vnode-type SYMLINK) {filter}))"
                ),
            }?;
        }
        Ok(())
    }
}

/// An absolute glob as a POSIX regular expression, without anchors.
pub fn regex(glob: &str) -> String {
    let mut names = glob.split('/').filter(|name| !name.is_empty()).peekable();
    let mut regex = String::new();
    while let Some(name) = names.next() {
        if name == "**" && names.peek().is_some() {
            regex.push_str("(/.*)?");
            continue;
        }
        regex.push('/');
        let mut rest = name.chars();
        while let Some(character) = rest.next() {
            match character {
                '*' => regex.push_str("[^/]*"),
                '?' => regex.push_str("[^/]"),
                '[' if let Some((class, after)) =
                    rest.as_str().split_once(']').filter(|(class, _)| !class.is_empty()) =>
                {
                    let (negation, members) =
                        class.strip_prefix(['!', '^']).map_or(("", class), |members| ("^/", members));
                    regex.extend(["[", negation, &members.to_lowercase(), &members.to_uppercase(), "]"]);
                    rest = after.chars();
                }
                _ => match if character == '\\' { rest.next().unwrap_or('\\') } else { character } {
                    letter if letter.is_ascii_alphabetic() => {
                        regex.extend(['[', letter.to_ascii_lowercase(), letter.to_ascii_uppercase(), ']'])
                    }
                    special if r"\.^$|()[]{}*+?".contains(special) => regex.extend(['\\', special]),
                    plain => regex.push(plain),
                },
            }
        }
    }
    regex
}

/// Shows that the profile in the file is in force: one of two new files can be written under it, and the other cannot.
pub fn canary(launcher: &Path, profile: &Path, granted: &Path, forbidden: &Path) -> Result<(), Error> {
    let mut trial = Command::new(launcher);
    trial
        .arg("-f")
        .arg(profile)
        .args(["/bin/sh", "-c", r#"echo > "$1"; echo > "$2""#, "sh"])
        .args([granted, forbidden]);
    let output = trial
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| Error::Unenforceable(format!("{} cannot be run: {cause}", launcher.display())))?;
    match [granted, forbidden].map(|file| fs::remove_file(file).is_ok()) {
        [true, false] => Ok(()),
        [_, true] => Err(Error::Unenforceable("under the Seatbelt profile, a forbidden write succeeded".into())),
        [false, _] => Err(Error::Unenforceable(format!(
            "under the Seatbelt profile, a granted write failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}

/// A plan in the foreground takes this process's place, and so returns only an error.
pub fn run(plan: Plan, profile: &Path) -> Result<ExitStatus, Error> {
    let mut command = Command::new(SANDBOX_EXEC);
    command.arg("-f").arg(profile).arg("--").arg(&plan.program).args(plan.arguments.iter().skip(1));
    let [stdin, stdout, stderr] = plan.stdio.map(|stream| stream.map_or_else(Stdio::inherit, Stdio::from));
    command.env_clear().envs(plan.environment).current_dir(plan.directory).stdin(stdin).stdout(stdout).stderr(stderr);
    let inherited = fs::read_dir("/dev/fd")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for descriptor in inherited.filter(|descriptor| *descriptor > 2) {
        // SAFETY: the call takes no pointers, and only marks the descriptor.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    let unstarted = |cause: io::Error| Error::Start { program: plan.program.clone(), cause };
    if plan.foreground {
        return Err(unstarted(command.exec()));
    }
    let (mut child, started) = (command.process_group(0).spawn().map_err(unstarted)?, Instant::now());
    while plan.time_limit.is_none_or(|limit| started.elapsed() < limit) {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    // SAFETY: the call takes no pointers, and the group is the child's own.
    unsafe { libc::killpg(child.id() as _, libc::SIGKILL) };
    child.wait()?;
    Err(Error::TimedOut)
}
