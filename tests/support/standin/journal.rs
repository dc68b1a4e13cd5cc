//! The journal: one line for each thing that happens, `PID WHO WHAT`, in the order of happening.
//!
//! Signal handlers write to it too, so writing neither allocates nor locks.

use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

static JOURNAL: OnceLock<File> = OnceLock::new();
static NAME: [AtomicU8; 32] = [const { AtomicU8::new(0) }; 32];

pub fn open(path: &str) {
    JOURNAL
        .get_or_init(|| File::options().append(true).create(true).open(path).expect("a journal"));
}

pub fn set_name(name: &str) {
    NAME.iter()
        .zip(name.bytes().chain(std::iter::repeat(0)))
        .for_each(|(place, byte)| place.store(byte, SeqCst));
}

pub fn write(what: &str) {
    write_for(std::process::id(), what);
}

pub fn write_for(pid: u32, what: &str) {
    let name = NAME.each_ref().map(|byte| byte.load(SeqCst));
    let name = std::str::from_utf8(&name).unwrap_or("?").trim_end_matches('\0');
    let mut line = std::io::Cursor::new([0; 256]);
    if let (Some(mut journal), Ok(())) = (JOURNAL.get(), writeln!(line, "{pid} {name} {what}")) {
        let _the_test_will_miss_it = journal.write_all(&line.get_ref()[..line.position() as usize]);
    }
}
