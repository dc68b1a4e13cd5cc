import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

let found: string | undefined;

/** The path of the `orphanless` binary. `ORPHANLESS_BINARY` names another in its place. */
export function binaryPath(): string {
  return process.env.ORPHANLESS_BINARY || (found ??= find());
}

function find(): string {
  const name = `orphanless-${process.platform}-${process.arch}`;
  let manifest: string;
  try {
    manifest = require.resolve(`${name}/package.json`);
  } catch (cause) {
    throw new Error(
      `the package ${name}, which has the orphanless binary, is missing. Install it with ` +
        `\`npm install ${name}\`, or install orphanless again without --omit=optional. On a ` +
        "platform that has no such package, set ORPHANLESS_BINARY to a binary built from source.",
      { cause },
    );
  }
  const path = join(
    dirname(manifest),
    process.platform === "win32" ? "orphanless.exe" : "orphanless",
  );
  // Electron can read a file in its archive, but the system cannot run it.
  const unpacked = path.replace(/\.asar(?=[\\/])/, ".asar.unpacked");
  return unpacked !== path && existsSync(unpacked) ? unpacked : path;
}
