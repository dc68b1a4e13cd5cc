//! The pinned npm, Python and conda-forge packages, installed once below `target/`.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use crate::support::{require, rerun, skip};

/// The owners' scripts, the vite project, and the lists of packages.
pub const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/project");

/// Servers that come from conda-forge where the system lacks them, each with its package.
const SERVERS: [(&str, &str); 3] = [
    ("nginx", "nginx=1.31.1"),
    ("pg_ctl", "postgresql=18.6"),
    ("redis-server", "redis-server=8.8.0"),
];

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

/// Where the programs are: those that have been installed here, and then the system's.
pub fn path() -> Vec<PathBuf> {
    let pinned = ["node_modules/.bin", "venv/bin"].map(|folder| packages().join(folder));
    let inherited = env::var_os("PATH").unwrap_or_default();
    // Debian keeps postgres's tools off the PATH.
    let postgres = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    (pinned.into_iter().chain(SERVERS.map(|(program, _)| conda_prefix(program).join("bin"))))
        .chain(env::split_paths(&inherited))
        .chain(["/usr/sbin".into(), "/sbin".into()])
        .chain(postgres.map(|version| version.path().join("bin")))
        .collect()
}

fn conda_prefix(program: &str) -> PathBuf {
    packages().join("conda").join(program)
}

fn is_installed(program: &str) -> bool {
    // A sandbox has that PATH already, and must not install.
    let folders = match rerun::is_inside() {
        true => env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
        false => path(),
    };
    folders.iter().any(|folder| folder.join(program).is_file())
}

/// Whether one of [`SERVERS`] is there, or could be installed. If not, the test is skipped.
#[must_use]
pub fn server(program: &str) -> bool {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    if is_installed(program) {
        return true;
    }
    let (_, package) = SERVERS.iter().find(|(name, _)| *name == program).expect("a known server");
    let mut create = Command::new("micromamba");
    create.args(["create", "--quiet", "--yes", "--channel", "conda-forge", package, "--prefix"]);
    let created = create.arg(conda_prefix(program)).status();
    let reason = format!("there is no {program}, and micromamba did not install it: {created:?}");
    require(created.is_ok_and(|status| status.success()), &reason)
}

/// The command for a headless Chromium. Where there is none, the test is skipped.
pub fn chromium() -> Option<String> {
    const OPTIONS: &str = "--headless --user-data-dir=profile --no-first-run --disable-gpu \
        --disable-background-networking --disable-component-update";
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let name = names.into_iter().find(|name| is_installed(name));
    if name.is_none() {
        skip("there is no Chromium on PATH");
    }
    Some(format!("{} {OPTIONS}", name?))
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
