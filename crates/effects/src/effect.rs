//! The vocabulary that every layer shares.

use std::{fmt, rc::Rc};

use crate::{Endpoint, Invocation, Span, Target, shown};

#[derive(Clone, Debug)]
pub struct Effect {
    pub action: Action,
    /// The part of the command line that leads to it. Empty for a tool without one.
    pub span: Span,
    pub origin: Origin,
    /// The program that does it; its `parent` started it.
    pub by: Option<Rc<Invocation>>,
}

impl From<Action> for Effect {
    fn from(action: Action) -> Self {
        Effect { action, span: Span::default(), origin: Origin::default(), by: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The script that the code was read from. Only definite findings count there.
    pub file: Option<Rc<str>>,
    /// The code runs on another machine or in a container.
    pub remote: bool,
}

#[derive(Clone, Debug)]
pub enum Action {
    Run(Rc<Invocation>),
    Read(Rc<Target>, Flow),
    Write(Target, Change),
    Connect(Endpoint),
    Tool(String),
    /// Text put into a file.
    Content {
        path: String,
        text: String,
        before: Before,
    },
    /// The raw command line.
    Text(String),
    /// `place` is the repository or database file at stake, when it is on this machine.
    Hazard {
        hazard: Hazard,
        detail: String,
        place: Option<String>,
    },
}

/// Where content that is read goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flow {
    /// No further than the program.
    Used,
    /// To the model.
    Shown,
    Sent,
    /// Into this file.
    Copied(String),
    /// Into git's index.
    Staged,
    /// To a remote, in a commit that adds the file.
    Pushed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Leaves alone what exists.
    Create,
    MakeFolder,
    Overwrite,
    Append,
    Edit,
    Delete,
    MoveAway,
    /// Permissions or owner.
    Mode,
}

impl Change {
    pub fn removes(self) -> bool {
        matches!(self, Change::Delete | Change::MoveAway)
    }
}

/// What new text takes the place of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Before {
    Text(String),
    WholeFile,
}

/// What a call does that is not a matter of paths and hosts, or that could not be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    ForkBomb,
    WipeDevice,
    DiscardWork,
    DropStash,
    DeleteBranch,
    EraseHistory,
    ForcePush,
    ForcePushDefault,
    DeleteRemoteRef,
    SkipHooks,
    PrintToken,
    SendEnvironment,
    PushCredential,
    ActAsPerson,
    LeaveSandbox,
    UnguardedAgent,
    Schedule,
    GitRunsProgram,
    NetworkShell,
    RunDownload,
    DropData,
    UnboundedChange,
    FlushStore,
    ResetDatabase,
    DestroyInfra,
    UnattendedApply,
    DeleteCloud,
    DeleteWorkload,
    DeleteVolume,
    DeleteHosted,
    Publish,
    Shutdown,
    KillMany,
    FlushFirewall,
    RemoveUser,
    Unparsable,
    UnknownProgram,
    UnknownCode,
    TooComplex,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Action::Run(invocation) => write!(f, "run {invocation}"),
            Action::Read(target, Flow::Used) => write!(f, "read {target}"),
            Action::Read(target, Flow::Shown) => write!(f, "show {target}"),
            Action::Read(target, Flow::Sent) => write!(f, "send {target}"),
            Action::Read(target, Flow::Staged) => write!(f, "stage {target}"),
            Action::Read(target, Flow::Pushed) => write!(f, "push {target}"),
            Action::Read(target, Flow::Copied(to)) => write!(f, "copy {target} to {}", shown(to)),
            Action::Write(target, Change::Create | Change::MakeFolder) => write!(f, "create {target}"),
            Action::Write(target, Change::Overwrite) => write!(f, "write {target}"),
            Action::Write(target, Change::Append) => write!(f, "append to {target}"),
            Action::Write(target, Change::Edit) => write!(f, "edit {target}"),
            Action::Write(target, Change::Delete) => write!(f, "delete {target}"),
            Action::Write(target, Change::MoveAway) => write!(f, "move away {target}"),
            Action::Write(target, Change::Mode) => write!(f, "change the mode of {target}"),
            Action::Connect(endpoint) => write!(f, "connect to {endpoint}"),
            Action::Tool(name) => write!(f, "call the tool {name}"),
            Action::Content { path, text, .. } => write!(f, "add {} bytes to {}", text.len(), shown(path)),
            Action::Text(text) => write!(f, "type {} bytes into a shell", text.len()),
            Action::Hazard { detail, .. } => f.write_str(detail),
        }
    }
}
