//! Records of the runs on disk: where they are, what they hold, and clearing them away.

pub(crate) mod key;
pub(crate) mod lease;
pub(crate) mod listing;
pub(crate) mod log;
pub(crate) mod orphans;
pub(crate) mod record;
pub(crate) mod restore;
pub(crate) mod sharing;
pub(crate) mod state;
pub(crate) mod sweep;
