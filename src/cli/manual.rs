//! `completions` and `man`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::ArgMatches;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::grammar;

pub fn completions(matches: &ArgMatches) -> io::Result<ExitCode> {
    let shell = matches.get_one::<Shell>("shell").copied().unwrap_or(Shell::Bash);
    // Into memory first: the generator panics where a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar::whole(), "orphanless", &mut script);
    io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)
}

pub fn man() -> io::Result<ExitCode> {
    let mut page = Vec::new();
    Man::new(grammar::whole()).render(&mut page)?;
    io::stdout().write_all(&page).map(|()| ExitCode::SUCCESS)
}
