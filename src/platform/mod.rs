//! What differs from system to system. Each job is a trait in [`contract`], and the type that
//! does it on this system is exported here.

pub(crate) mod contract;
#[cfg(unix)]
pub(crate) mod unix;
#[cfg(windows)]
pub(crate) mod windows;

#[cfg(unix)]
pub use unix::diagnosis::{Diagnosis, Mechanism};
#[cfg(unix)]
pub(crate) use unix::{
    Handle,
    census::Census,
    connection::{Bell, Connection, Outputs},
    files::Files,
    host::{GuardProcess, Host},
    processes::Processes,
    sidecar::SidecarWatch,
    tree::force::Force,
};
#[cfg(windows)]
pub(crate) use windows::{
    Handle,
    census::Census,
    connection::{Bell, Connection, Outputs},
    files::Files,
    host::{GuardProcess, Host},
    processes::Processes,
    sidecar::SidecarWatch,
};
