//! A run's id, which every process of its tree inherits as `ORPHANLESS_ID`.
//!
//! It says by itself whose run it is and what that run spares, so that leftovers can be judged
//! after their record is gone: `PID-START-SCOPE[-kKEY][-sNAME]...`, each number in base 36.

use std::fmt;
use std::str::FromStr;

use crate::model::identity::{Identity, PidScope};

pub(crate) const ID_VARIABLE: &str = "ORPHANLESS_ID";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RunId {
    /// The process that the owner started.
    pub guard: Identity,
    /// See [`scope`].
    pub scope: u64,
    /// See [`key_mark`].
    pub key: Option<u64>,
    /// See [`name_mark`].
    pub spare: Vec<u64>,
}

impl RunId {
    /// Reads also an id of a later version. That is enough to reach its supervisor and to honour
    /// its key, but not to judge what it spares.
    pub fn known_parts(text: &str) -> Option<RunId> {
        parse(text).map(|(id, _)| id)
    }

    /// As unique as the whole id, and short enough for the name of a socket.
    pub fn socket_name(&self) -> String {
        RunId { guard: self.guard, scope: self.scope, key: None, spare: Vec::new() }.to_string()
    }
}

/// 64-bit FNV-1a over `parts`, each ended by a zero byte. Folder names and ids hold it, so unlike
/// the standard library's hasher it must never change.
pub(crate) fn stable_hash(parts: &[&[u8]]) -> u64 {
    let bytes = parts.iter().flat_map(|part| part.iter().chain(&[0]));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

fn short_hash(parts: &[&[u8]], digits: u32) -> u64 {
    stable_hash(parts) % 36u64.pow(digits)
}

/// Stands for one state folder, in one boot and pid namespace.
pub(crate) fn scope(state: &[u8], pid_scope: &PidScope) -> u64 {
    short_hash(&[state, pid_scope.boot.as_bytes(), &pid_scope.pid_namespace.to_le_bytes()], 8)
}

/// Stands for one key of one project.
pub(crate) fn key_mark(project: &[u8], key: &str) -> u64 {
    short_hash(&[project, key.as_bytes()], 10)
}

/// Stands for one spared name.
pub(crate) fn name_mark(name: &[u8]) -> u64 {
    short_hash(&[name], 6)
}

struct Base36(u64);

impl fmt::Display for Base36 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 >= 36 {
            Base36(self.0 / 36).fmt(f)?;
        }
        char::from_digit((self.0 % 36) as u32, 36).unwrap_or('0').fmt(f)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Identity { pid, start } = self.guard;
        write!(f, "{}-{}-{}", Base36(pid as u64), Base36(start), Base36(self.scope))?;
        self.key.iter().try_for_each(|&key| write!(f, "-k{}", Base36(key)))?;
        self.spare.iter().try_for_each(|&name| write!(f, "-s{}", Base36(name)))
    }
}

/// An id with a part that is not known is refused: a later version may protect processes in a way
/// that this one does not know.
impl FromStr for RunId {
    type Err = ();

    fn from_str(text: &str) -> Result<RunId, ()> {
        parse(text).filter(|&(_, is_whole)| is_whole).map(|(id, _)| id).ok_or(())
    }
}

/// The parts that are known, and whether they are all.
fn parse(text: &str) -> Option<(RunId, bool)> {
    let number = |digits: &str| match digits.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        true => u64::from_str_radix(digits, 36).ok(),
        false => None,
    };
    let mut fields = text.split('-');
    let mut next = || number(fields.next()?);
    let pid = next()?.try_into().ok().filter(|&pid| pid > 0)?;
    let guard = Identity { pid, start: next()? };
    let mut id = RunId { guard, scope: next()?, key: None, spare: Vec::new() };
    let mut is_whole = true;
    for field in fields {
        match field.split_at_checked(1)? {
            ("k", digits) => id.key = Some(number(digits)?),
            ("s", digits) => id.spare.push(number(digits)?),
            _ => is_whole = false,
        }
    }
    Some((id, is_whole))
}

#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
