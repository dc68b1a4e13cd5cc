//! What a SIGKILLed owner leaves, with orphanless and without. Each test prints its table row.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::install;
use crate::sandbox::{Sandbox, sandboxed};
use crate::support::{PATIENCE, assert_tree_gone};

/// How long the unsupervised programs get to end by themselves: more than the whole ladder takes.
const UNAIDED: Duration = Duration::from_secs(10);

const EVERYTHING: &str = "npx @modelcontextprotocol/server-everything";

#[test]
fn the_typescript_sdk_and_server_everything() {
    sandboxed(|it| compare(it, "node mcp-client.mjs", "session", EVERYTHING));
}

#[test]
fn the_python_sdk_and_server_everything() {
    sandboxed(|it| compare(it, "python mcp_client.py", "session", EVERYTHING));
}

#[test]
fn codex_app_server() {
    sandboxed(|it| compare(it, "node owner.mjs codex", "session", "codex app-server"));
}

#[test]
fn opencode_serve() {
    sandboxed(|it| compare(it, "node owner.mjs server", "command", "opencode serve"));
}

#[test]
fn vite_behind_npm() {
    sandboxed(|it| compare(it, "node owner.mjs server", "command", "npm run dev"));
}

#[test]
fn detached_headless_chromium() {
    let Some(chromium) = install::chromium() else { return };
    let chromium = format!("{chromium} --remote-debugging-port=0");
    sandboxed(|it| compare(it, "node owner.mjs browser", "command", &chromium));
}

fn compare(sandbox: Sandbox, owner: &str, lifetime: &str, provider: &str) {
    let start = |wrapper: &str| {
        let line = format!("{owner} {wrapper} {provider}");
        sandbox.owner(&line.split_whitespace().collect::<Vec<_>>())
    };

    // The SDKs strip the environment, so a record would land in the real /tmp.
    let supervised =
        start(&format!("orphanless --lifetime {lifetime} --no-register --report report --"));
    let before = sandbox.names();
    let tree = before.iter().filter(|name| !name.starts_with("orphanless")).count() - 1;
    assert!(tree > 0 && before.len() == tree + 3, "owner, guard, supervisor, tree: {before:?}");
    let took = sandbox.kill_and_watch(supervised, PATIENCE);
    let took = took.unwrap_or_else(|| panic!("left under orphanless: {:?}", sandbox.names()));
    let finished = sandbox.finished();
    assert_eq!(finished["cause"], "owner-gone", "{finished}");
    assert_tree_gone(&finished["tree"]);
    let forced = if finished["forced"] == true { ", by SIGKILL" } else { "" };

    // Last, so that the end of the sandbox clears up after it.
    let unaided = match sandbox.kill_and_watch(start(""), UNAIDED) {
        Some(took) => format!("nothing after {} ms", took.as_millis()),
        None => tally(sandbox.names()),
    };
    let provider = provider.split(" --").next().unwrap_or(provider);
    eprintln!(
        "\n| {owner} | `{provider}` | {lifetime} | {tree} | {unaided} | nothing after {} ms{forced} |",
        took.as_millis()
    );
}

/// Such as `3: node (2), sh (1)`.
fn tally(names: Vec<String>) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for name in &names {
        *counts.entry(name).or_default() += 1;
    }
    let counts: Vec<String> = counts.iter().map(|(name, n)| format!("{name} ({n})")).collect();
    format!("{}: {}", names.len(), counts.join(", "))
}
