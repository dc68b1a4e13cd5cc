//! What a system offers. Each platform finds that out in its own way.

use serde::Serialize;

/// Which mechanisms this system offers. It serializes to a part of `orphanless doctor --json`.
///
/// ```
/// let diagnosis = orphanless::Diagnosis::of_this_system();
/// for missing in diagnosis.mechanisms.iter().filter(|mechanism| !mechanism.available) {
///     println!("no {}: {}", missing.name, missing.without_it);
/// }
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The backend that was compiled in: `linux`, `portable` or `windows`.
    pub backend: &'static str,
    /// Each mechanism that a backend may use.
    pub mechanisms: Vec<Mechanism>,
}

/// One mechanism of the system.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Mechanism {
    /// A short name that stays the same, such as `pidfd`.
    pub name: &'static str,
    /// Whether it has worked when it was tried.
    pub available: bool,
    /// What its absence costs.
    pub without_it: &'static str,
}
