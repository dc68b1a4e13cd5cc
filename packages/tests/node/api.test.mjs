import assert from "node:assert/strict";
import { spawn as bareSpawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { binaryPath, OrphanlessError, run, spawn, wrap } from "orphanless";

import { HANG, isWindows, node, PATIENCE, tree, unixOnly } from "./support.mjs";

const QUICK = isWindows ? ["cmd", ["/c", "exit"]] : ["true", []];
const FLOOD = `for (const fd of [1, 2]) for (let n = 0; n < 64; n++) require("fs").writeFileSync(fd, Buffer.alloc(65536, 48 + fd));`;
// On macOS a tree that has gone can be "unverifiable".
const assertGone = (report) => assert.notEqual(report.tree ?? "live", "live");

test("require gives what import gives", () => {
  assert.equal(createRequire(import.meta.url)("orphanless").spawn, spawn);
  assert.ok(existsSync(binaryPath()));
});

test("a server is ready on its port, and close ends it", PATIENCE, async () => {
  const code = `require("http").createServer((_, to) => to.end(String(process.pid))).listen(0, "127.0.0.1")`;
  const server = await spawn(...node(code), { readyPort: "any" });
  const url = `http://127.0.0.1:${(await server.ready).port}`;
  assert.equal(await (await fetch(url)).text(), String(server.pid));
  const report = await server.close();
  assert.deepEqual([report.cause, report.root], ["close", "exited"]);
  assertGone(report);
  assert.equal(await server.kill(), report);
  await assert.rejects(fetch(url));
});

test("run passes arguments, input and variables, and captures both outputs", PATIENCE, async () => {
  const code = `const { A, B, ORPHANLESS_X } = process.env; console.error(JSON.stringify([process.argv[1], A, B, ORPHANLESS_X]));
    process.stdin.pipe(process.stdout); process.exitCode = 3`;
  const [input, word] = ["é".repeat(1 << 20), 'a "b" & ü'];
  process.env.B = "inherited";
  const env = { A: "1", B: undefined, ORPHANLESS_X: "2" };
  const { stdout, stderr, report } = await run(...node(code, word), { input, env });
  assert.ok(stdout === input);
  assert.deepEqual([JSON.parse(stderr), report.code], [[word, "1", null, "2"], 3]);
  const bytes = await run(...node("process.stdout.write(Buffer.of(255))"), { encoding: "buffer" });
  assert.deepEqual(bytes.stdout, Buffer.of(255));
});

test(
  "envClear leaves only what is given, and no value is on a command line",
  { ...PATIENCE, skip: process.platform !== "linux" && "needs /proc" },
  async () => {
    const options = { envClear: true, env: { TOKEN: "hidden" } };
    const { stdout } = await run("/usr/bin/env", [], options);
    assert.deepEqual(stdout.match(/^\w+/gm).sort(), ["ORPHANLESS_ID", "TOKEN"]);
    const line = await run("/bin/sh", ["-c", "/bin/cat /proc/$PPID/cmdline"], options);
    assert.match(line.stdout, /--owner-pid/);
    assert.doesNotMatch(line.stdout, /hidden/);
  },
);

test("a timeout is in the report, and not on stderr", PATIENCE, async () => {
  const { stderr, report } = await run(...node(HANG), { timeout: 50.5 });
  assert.deepEqual([report.cause, stderr], ["timeout", ""]);
  assert.equal((await run(...QUICK, { timeout: Infinity })).report.cause, "provider-exited");
});

test("a failed spawn rejects with the system's code", PATIENCE, async () => {
  const failure = (kind) => (error) =>
    error instanceof OrphanlessError && error.code === "ENOENT" && error.report.error_kind === kind;
  await assert.rejects(spawn("no-such-program"), failure("program-not-found"));
  await assert.rejects(run(...QUICK, { cwd: "no-such-folder" }), failure("cwd-not-found"));
});

test("a bad option is named, also where only the binary can tell", PATIENCE, async () => {
  const bad = {
    termgrace: 1,
    termGrace: "1s",
    lifetime: "long",
    readyPort: 0,
    readyTimeout: 5,
    stopSignal: "NOPE",
    stdin: "piped",
  };
  for (const [name, value] of Object.entries(bad)) {
    await assert.rejects(spawn(...QUICK, { [name]: value }), {
      name: "TypeError",
      message: new RegExp(`"${name}"`),
    });
  }
  await assert.rejects(run(...QUICK, { stdout: "inherit" }), /"stdout"/);
  assert.throws(() => wrap(...QUICK, { signal: null }), /"signal"/);
});

test("an end before readiness rejects with the end of stderr", PATIENCE, async () => {
  const child = await spawn(...node("console.error('no database'); process.exit(4)"), {
    readyLine: "up",
    stderr: "ignore",
  });
  await assert.rejects(child.ready, {
    code: "ERR_NOT_READY",
    message: /exit code 4.*\nno database/,
  });
  assert.equal(await child.stderrTail(), "no database\n");
});

test("a session talks, has a tail, and is closed through its stdin", PATIENCE, async () => {
  const child = await spawn(...node("console.error('up'); process.stdin.pipe(process.stdout)"), {
    lifetime: "session",
    readyLine: "up",
    stdinGrace: 60000,
  });
  await child.ready;
  assert.deepEqual(await Promise.all([child.stderrTail(), child.stderrTail()]), ["up\n", "up\n"]);
  child.stdin.write("ping");
  assert.equal(String((await once(child.stdout, "data"))[0]), "ping");
  await child[Symbol.asyncDispose]();
  assert.equal((await child.finished).code, 0);
});

test("outputs that nobody reads hold nothing up, and are there later", PATIENCE, async () => {
  const child = await spawn(...node(`${FLOOD} require("fs").writeSync(1, "up\\n"); ${FLOOD}`), {
    readyLine: "up",
  });
  await child.ready;
  assert.equal((await child.finished).dropped_bytes, 0);
  assert.deepEqual(
    [(await text(child.stdout)).length, (await text(child.stderr)).length],
    [(8 << 20) + 3, 8 << 20],
  );
});

test("close returns although a stream that was taken is not read", PATIENCE, async () => {
  const child = await spawn(...node(FLOOD + HANG), { drainTimeout: 10 });
  child.stdin.write(Buffer.alloc(8 << 20));
  await once(child.stdout, "readable");
  assert.equal((await child.close()).cause, "close");
});

test("a request to a run that has just ended does not lose its report", PATIENCE, async () => {
  const child = await spawn(...node("setTimeout(() => process.exit(7), 50)"), {
    report: "ended.jsonl",
  });
  // Without yielding, so that the report is still unread when the request fails.
  const pause = (time) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, time);
  for (let n = 0; n < 6000 && !readFileSync("ended.jsonl", "utf8").includes("finished"); n++)
    pause(10);
  pause(200);
  void child.close();
  assert.equal((await child.kill()).code, 7);
});

test("kill does not wait, and a signal reaches the root", unixOnly, async () => {
  const script = "trap '' TERM; trap 'echo heard' HUP; echo up >&2; while :; do sleep 0.05; done";
  const child = await spawn("sh", ["-c", script], { readyLine: "up", termGrace: Infinity });
  await child.ready;
  child.signal("SIGHUP");
  assert.equal(String((await once(child.stdout, "data"))[0]), "heard\n");
  void child.terminate();
  const report = await child.kill();
  assert.deepEqual([report.signal, report.forced], ["SIGKILL", true]);
});

test("an abort stops the tree, whenever it comes", PATIENCE, async (t) => {
  const [{ command, up }, during, starting] = [
    await tree(t),
    new AbortController(),
    new AbortController(),
  ];
  const running = run(...command, { signal: during.signal, termGrace: 100 });
  const { gone } = await up;
  during.abort("enough");
  await assert.rejects(running, { name: "AbortError", cause: "enough" });
  await gone;

  await assert.rejects(spawn(...node(HANG), { signal: AbortSignal.abort() }), {
    name: "AbortError",
  });
  const holder = await spawn(...node(HANG), { key: "held" });
  t.after(() => holder.kill());
  await assert.rejects(spawn(...QUICK, { key: "held" }), { code: "ERR_KEY_HELD" });
  const waiting = spawn(...QUICK, { key: "held", keyWait: Infinity, signal: starting.signal });
  starting.abort();
  await assert.rejects(waiting, { name: "AbortError" });
});

for (const [name, start] of Object.entries({
  spawn: "o.spawn(program, args, options)",
  wrap: "const w = o.wrap(program, args, options); require('child_process').spawn(w.command, w.args)",
})) {
  test(`a killed owner of ${name} leaves nothing`, PATIENCE, async (t) => {
    const { command, up } = await tree(t);
    const code = `const o = require("orphanless"), [program, args] = ${JSON.stringify(command)}, options = { termGrace: 100 }; ${start}`;
    const owner = bareSpawn(...node(code), { stdio: "ignore" });
    t.after(() => owner.kill("SIGKILL"));
    const { gone } = await up;
    owner.kill("SIGKILL");
    await gone;
  });
}

test(
  "a thousand spawns leave no descriptor and no zombie",
  { timeout: 600000, skip: process.platform !== "linux" && "needs /proc" },
  async () => {
    const ways = [
      () => run(...QUICK),
      async () => (await spawn(...QUICK)).finished,
      async () => (await spawn("sleep", ["60"], { readyLine: "never" })).kill(),
      () => assert.rejects(spawn("no-such-program")),
    ];
    const descriptors = () => readdirSync("/proc/self/fd").length;
    const before = descriptors();
    for (let n = 0; n < 250; n++) await Promise.all(ways.map((way) => way()));
    for (let n = 0; n < 1000 && descriptors() > before; n++) await run(...QUICK);
    assert.ok(descriptors() <= before);
    assert.equal(readFileSync(`/proc/self/task/${process.pid}/children`, "utf8"), "");
  },
);
