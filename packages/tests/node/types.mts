// Only compiled, against the installed package.
import { type Report, run, spawn, wrap } from "orphanless";

await using server = await spawn("npm", ["run", "dev"], { readyPort: "any", stdio: "inherit" });
export const port: number | null = (await server.ready).port;
export const report: Report = await server.close();
export const text: string = (await run("git", ["status"])).stdout;
export const bytes: Buffer = (await run("git", [], { encoding: "buffer" })).stdout;
// @ts-expect-error The option is misspelt.
wrap("npx", [], { termgrace: 1 });
