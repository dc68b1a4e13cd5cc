//! The pinned npm and Python packages, installed once below `target/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// The owners' scripts, the vite project, and the lists of packages.
pub const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/project");

/// The folder that has `node_modules` and `venv`.
pub fn packages() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("real");
        fs::create_dir_all(&folder).expect("a folder");
        install(&folder, "package.json", "npm install --no-package-lock --no-audit --no-fund");
        install(
            &folder,
            "requirements.txt",
            "python3 -m venv venv && venv/bin/pip install -qr requirements.txt",
        );
        folder
    })
}

/// Runs `script`, unless it has succeeded with the same `list`.
fn install(folder: &Path, list: &str, script: &str) {
    let wanted = fs::read(Path::new(PROJECT).join(list)).expect("a list of packages");
    let stamp = folder.join(format!("{list}.installed"));
    if fs::read(&stamp).is_ok_and(|installed| installed == wanted) {
        return;
    }
    fs::write(folder.join(list), &wanted).expect("a copy of the list");
    let status = Command::new("sh").args(["-c", script]).current_dir(folder).status();
    assert!(status.expect("a shell").success(), "`{script}` failed in {folder:?}");
    fs::write(stamp, wanted).expect("a stamp");
}
