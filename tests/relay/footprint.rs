//! What a burst of output takes, and gives back.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsFd;
use std::process::Stdio;

use nix::fcntl::{FcntlArg, fcntl};

use crate::support::{IS_PORTABLE, Process, Scene, Started, until, within};

const BURST: usize = 24 << 20;

fn pipe_size(pipe: impl AsFd) -> i32 {
    fcntl(pipe, FcntlArg::F_GETPIPE_SZ).unwrap()
}

/// In KiB.
fn memory_of(process: Process) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.0)).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("Anonymous:")).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn a_burst_leaves_the_providers_pipe_alone_and_takes_fixed_memory_that_is_given_back() {
    let scene = Scene::new();
    let steps = scene.standin(&format!("up eof out-bytes:{BURST} hang"));
    let mut command = scene.command(&scene.supervised("", &steps));
    let mut run = Started(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let providers_pipe = format!("/proc/{}/fd/1", scene.saw("root", "up").0);
    let providers_pipe = File::options().write(true).open(providers_pipe).unwrap();
    let (mut output, supervisor) = (run.stdout.take().unwrap(), scene.supervisors()[1]);
    let (usual_size, idle) = (pipe_size(&output), memory_of(supervisor));

    run.stdin = None;
    let output = within("the burst", move || {
        let mut piece = vec![0; 1 << 20];
        for _ in 0..BURST / piece.len() {
            output.read_exact(&mut piece).unwrap();
            assert_eq!(pipe_size(&providers_pipe), usual_size);
            assert!(memory_of(supervisor) < idle + 3072);
        }
        output
    });
    // The portable backend also reads the process table, which grows with the tests beside this one.
    let slack = if IS_PORTABLE { 1024 } else { 56 };
    until("the memory", || (memory_of(supervisor) < idle + slack).then_some(()));
    until("the owner's pipe", || (pipe_size(&output) == usual_size).then_some(()));
}
