//! Real programs. `node` and `npm` have to be on the `PATH`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::common::Staging;
use crate::desk::Said;
use crate::support::{AT_LEISURE, PATIENCE, Scene, Started, can_run, poll};

const PACKAGES: [&str; 2] =
    ["@modelcontextprotocol/sdk", "@modelcontextprotocol/server-everything"];

/// The folder with the client and its packages, in the versions that the tests for Unix use.
fn project() -> PathBuf {
    let pinned: Value = serde_json::from_str(include_str!("../real/project/package.json")).unwrap();
    let versions = PACKAGES.map(|name| (name.to_owned(), pinned["dependencies"][name].clone()));
    let list = json!({ "dependencies": serde_json::Map::from_iter(versions) }).to_string();
    let folder = std::path::absolute(Path::new(env!("CARGO_TARGET_TMPDIR")).join("real")).unwrap();
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("client.mjs"), include_str!("../real/project/mcp-client.mjs"))
        .unwrap();
    if std::fs::read_to_string(folder.join("installed")).ok().as_ref() != Some(&list) {
        std::fs::write(folder.join("package.json"), &list).unwrap();
        let mut install = Command::new("npm.cmd");
        install
            .args(["install", "--no-package-lock", "--no-audit", "--no-fund"])
            .current_dir(&folder);
        let output = install.output().expect("npm");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        std::fs::write(folder.join("installed"), list).unwrap();
    }
    folder
}

/// Has Node's MCP client call a tool of the server behind `front`, and then terminates the client.
fn call_and_terminate(scene: &Scene, front: &[String]) {
    let project = project();
    let mut command = scene.command(&["node"]);
    command.arg(project.join("client.mjs")).args(front);
    command.args(["npx", "--offline", "--prefix"]).arg(&project).arg("mcp-server-everything");
    let log = std::fs::File::create(scene.path("log")).unwrap();
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    let mut client = Started(command.spawn().expect("node"));
    let is_ready = || scene.lines("log").contains(&"ready".into());
    poll(PATIENCE * 3, AT_LEISURE, || {
        (is_ready() || client.try_wait().unwrap().is_some()).then_some(())
    });
    assert!(is_ready(), "{:#?}", scene.lines("log"));
    client.kill();
}

#[test]
fn nodes_further_descriptors_reach_the_provider_and_one_can_take_the_report() {
    const OWNER: &str = "const [command, ...args] = process.argv.slice(1);
        const stdio = ['ignore', 'ignore', 'inherit', 'ipc', 'pipe'];
        const child = require('child_process').spawn(command, args, { stdio });
        child.on('message', (message) => console.log(message));
        child.stdio[4].pipe(process.stdout);";
    if !can_run("node --version") {
        return;
    }
    let scene = Scene::new();
    let provider = ["node", "-e", "process.send('hello', () => process.disconnect())"];
    let mut command = scene.command(&["node", "-e", OWNER]);
    let said = Said::by(command.args(scene.supervised("--report-fd 4", &provider))).success();
    assert!(said.contains("hello\n") && said.contains(r#""event":"finished""#), "{said}");
}

#[test]
#[ignore = "it downloads packages"]
fn an_mcp_server_behind_npx_ends_with_the_node_program_that_has_started_it() {
    let bare = Scene::new();
    call_and_terminate(&bare, &[]);

    let scene = Scene::new();
    call_and_terminate(
        &scene,
        &scene.supervised("--lifetime session --no-register", &[] as &[&str]),
    );
    scene.finished("owner-gone");
    scene.await_none();
    assert_eq!(scene.rungs()[0], "stdin-end");
    assert_ne!(bare.running(), [], "by itself it would have stayed");
}
