//! The Landlock ruleset. It grants no write and no connection: whatever the supervisor does not do itself, fails.

use std::os::fd::OwnedFd;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};

use crate::Error;

/// Linux 5.19, which is also the first where a trapped call cannot be interrupted.
const OLDEST_ABI: u8 = 2;
const NETWORK_ABI: u8 = 4;
pub const SCOPES_ABI: u8 = 6;

pub fn abi(limit: Option<u8>) -> Result<u8, Error> {
    // SAFETY: with this flag the call only reports a version, and reads no memory.
    let offered = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, 1) };
    match u8::try_from(offered).unwrap_or(0).min(limit.unwrap_or(u8::MAX)) {
        0 => Err(Error::Unenforceable(
            "Landlock is not available. It must be in the kernel's `lsm=` list, and a container must permit it".into(),
        )),
        abi @ ..OLDEST_ABI => Err(Error::Unenforceable(format!(
            "this kernel has Landlock ABI {abi}, and ABI {OLDEST_ABI} (Linux 5.19) is needed"
        ))),
        abi => Ok(abi),
    }
}

pub fn ruleset(abi: u8) -> Result<OwnedFd, Error> {
    let refused = |cause: String| Error::Unenforceable(format!("Landlock refused the ruleset: {cause}"));
    build(abi).map_err(|error| refused(error.to_string()))?.ok_or_else(|| refused("it is empty".into()))
}

fn build(abi: u8) -> Result<Option<OwnedFd>, RulesetError> {
    // Reading stays open here, because running a file needs the right to read it.
    let mut rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    // Truncation is left to the filter, which sees it in the flags. Here it would slow every `open`.
    rules = rules.handle_access(AccessFs::from_write(ABI::V2))?;
    if abi >= NETWORK_ABI {
        rules = rules.handle_access(AccessNet::ConnectTcp)?;
    }
    if abi >= SCOPES_ABI {
        rules = rules.scope(Scope::from_all(ABI::V6))?;
    }
    // `openpty` gets the far end of a new terminal by an ioctl, which never reaches the supervisor.
    let terminals = PathFd::new("/dev/pts").map(|folder| Ok(PathBeneath::new(folder, AccessFs::WriteFile)));
    Ok(rules.create()?.add_rules::<_, _, _, RulesetError>(terminals)?.into())
}
