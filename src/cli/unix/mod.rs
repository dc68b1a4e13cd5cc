//! What the command does in a way of its own on Unix. Another system's folder offers the same:
//!
//! - [`Options`], the options of `run` that only this system has;
//! - [`descriptor`] and [`take_inherited`], for an option that names what has been inherited;
//! - [`prove`] and [`describe_proof`], the doctor's live proof;
//! - [`play_part`], with which this executable plays the processes of that proof.

#![deny(unused_variables)]

mod parts;
mod stage;
mod sys;

use std::io;
use std::os::fd::RawFd;

use clap::Args;
use orphanless::Command;

pub use parts::play_part;
pub use stage::{describe_proof, prove};

pub use sys::take_inherited;

#[derive(Args, Default)]
#[group(skip)]
pub struct Options {
    /// Write them to this descriptor
    #[arg(long, value_name = "N", value_parser = descriptor, conflicts_with = "report")]
    report_fd: Option<RawFd>,
}

impl Options {
    pub fn apply(self, command: &mut Command) -> io::Result<()> {
        let Options { report_fd } = self;
        if let Some(number) = report_fd {
            command.report_fd(sys::take_inherited(number).map_err(|error| {
                io::Error::other(format!(
                    "bad --report-fd: expected a descriptor that is open for writing: {error}; \
                     for example: --report-fd 3 3>report.jsonl"
                ))
            })?);
        }
        Ok(())
    }
}

pub fn descriptor(text: &str) -> Result<RawFd, &'static str> {
    let number = text.parse().ok().filter(|&number| number >= 0);
    number.ok_or("expected the number of an open descriptor, such as 3")
}
