// The median time of a program that does nothing, from its spawn to its end.
import { execFile, spawn as bareSpawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";

import { run, spawn } from "orphanless";

const ROUNDS = 300;
const MOST_EXTRA = 5;
const pairs = {
  spawn: [() => once(bareSpawn("true"), "close"), async () => (await spawn("true")).finished],
  run: [() => promisify(execFile)("true"), () => run("true")],
};

for (const [name, pair] of Object.entries(pairs)) {
  const times = [[], []];
  // In turns, so that a change of load meets both alike.
  for (let round = 0; round < 2 * ROUNDS; round++) {
    const began = performance.now();
    await pair[round % 2]();
    times[round % 2].push(performance.now() - began);
  }
  const [own, ours] = times.map((all) => all.sort((a, b) => a - b)[ROUNDS / 2]);
  console.log(
    `Node ${name}: ${own.toFixed(2)} ms bare, ${ours.toFixed(2)} ms supervised, ${(ours - own).toFixed(2)} ms more`,
  );
  if (ours - own > MOST_EXTRA) process.exitCode = 1;
}
