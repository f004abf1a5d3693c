import fs from "node:fs";
import fsp from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

const scratch = await fsp.mkdtemp(path.join(os.tmpdir(), "job-"));
await fsp.mkdir("work/src/deep", { recursive: true });
await Promise.all(["work/src/a.txt", "work/src/deep/b.txt"].map((name) => fsp.writeFile(name, name)));
await fsp.appendFile("work/src/a.txt", "\nmore");
await fsp.cp("work", scratch, { recursive: true });
console.log((await fsp.readdir(scratch, { recursive: true })).sort(), fs.readdirSync("work/src", { withFileTypes: true }).map((entry) => [entry.name, entry.isDirectory()]));
const file = await fsp.open("work/src/a.txt", "r+");
await file.write("WORK", 0);
const { bytesRead, buffer } = await file.read(Buffer.alloc(6), 0, 6, 2);
console.log(bytesRead, String(buffer), (await file.stat()).size);
await file.close();
fs.symlinkSync("src/a.txt", "work/link");
fs.utimesSync("work/src/a.txt", new Date(0), new Date(86400000));
console.log(fs.lstatSync("work/link").isSymbolicLink(), path.relative(".", fs.realpathSync("work/link")), fs.statSync("work/link").mtime);
for (const attempt of [() => fs.readFileSync("absent"), () => fs.mkdirSync("work"), () => fs.rmdirSync("work"), () => fs.readFileSync("work"), () => fs.writeFileSync("work/link", "", { flag: "wx" }), () => fs.renameSync("a", "b")]) {
  try { attempt(); } catch (error) { console.log(error.message, error.errno); }
}
fs.writeFileSync("big.bin", Buffer.alloc(300_000, 7));
await fsp.rm(scratch, { recursive: true, force: true });
console.log(fs.readFileSync("big.bin").length, fs.existsSync(scratch), path.parse(fileURLToPath(import.meta.url)).base, fs.readFileSync("/dev/stdin", "utf8").length);
