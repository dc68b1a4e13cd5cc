//! What the command does in a way of its own on Windows: the same items as the Unix folder has.

#![deny(unused_variables)]

mod parts;
mod stage;

use std::io;

use clap::Args;
use orphanless::Command;

pub use orphanless::__take_inherited as take_inherited;
pub use parts::play_part;
pub use stage::{describe_proof, prove};

#[derive(Args, Default)]
#[group(skip)]
pub struct Options {
    /// Write them to this inherited descriptor or handle
    #[arg(long, value_name = "N", value_parser = descriptor, conflicts_with = "report")]
    report_fd: Option<i32>,
}

impl Options {
    pub fn apply(self, command: &mut Command) -> io::Result<()> {
        let Options { report_fd } = self;
        if let Some(number) = report_fd {
            command.report_handle(take_inherited(number).map_err(|error| {
                io::Error::other(format!(
                    "bad --report-fd: expected a descriptor or handle that has been inherited: \
                     {error}; to name a file, use --report"
                ))
            })?);
        }
        Ok(())
    }
}

pub fn descriptor(text: &str) -> Result<i32, &'static str> {
    let number = text.parse().ok().filter(|&number| number >= 0);
    number.ok_or("expected the number of an inherited descriptor or handle, such as 3")
}
