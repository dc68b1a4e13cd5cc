// An owner on the MCP TypeScript SDK. Usage: node mcp-client.mjs COMMAND [ARG]...
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "owner", version: "0" });
await client.connect(new StdioClientTransport({ command, args }));

// 1 MiB in which every piece is different, so that none can be lost or moved unnoticed.
const message = Array.from({ length: 1 << 17 }, (_, n) => `${n}`.padStart(8)).join("");
const echoed = await client.callTool({ name: "echo", arguments: { message } });
assert.ok(echoed.content[0].text === `Echo: ${message}`, "the echo differs");

// A server with nothing to do ends with its input. This gives it a timer, as real work would.
const toggled = await client.callTool({ name: "toggle-subscriber-updates", arguments: {} });
assert.ok(!toggled.isError);
console.log("ready");
