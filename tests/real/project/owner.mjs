// An owner that starts a provider, uses it once, and stays.
// Usage: node owner.mjs codex|server|browser COMMAND [ARG]...
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { stripVTControlCharacters } from "node:util";

const [kind, command, ...args] = process.argv.slice(2);
// Puppeteer and Playwright start a browser detached, in a session of its own.
const child = spawn(command, args, { detached: kind === "browser" });
child.on("exit", () => process.exit(1));

const printed = (pattern) =>
  new Promise((resolve) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        console.error(line);
        const match = stripVTControlCharacters(line).match(pattern);
        if (match) resolve(match);
      });
    }
  });

const uses = {
  async codex() {
    const params = { clientInfo: { name: "owner", version: "0" } };
    child.stdin.write(JSON.stringify({ id: 1, method: "initialize", params }) + "\n");
    await printed(/"id":1,"result"/);
  },
  async server() {
    const [, url] = await printed(/(?:Local:|listening on) +(http:\S+)/);
    const path = args.includes("serve") ? "/global/health" : "/";
    assert.equal((await fetch(new URL(path, url))).status, 200);
  },
  async browser() {
    const [, address] = await printed(/DevTools listening on ws:\/\/([^/]+)/);
    const page = await fetch(`http://${address}/json/new?about:blank`, { method: "PUT" });
    assert.equal((await page.json()).type, "page");
  },
};
await uses[kind]();
console.log("ready");
