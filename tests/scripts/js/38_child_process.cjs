const { spawn, spawnSync, execFile, execFileSync, fork } = require("child_process");
const { once } = require("events");
const fs = require("fs");
const { promisify } = require("util");

const node = process.execPath;
const start = (code, options) => spawn(node, ["-e", code], options);
const run = (code, options) => spawnSync(node, ["-e", code], { encoding: "utf8", ...options });
const [CAT, IDLE] = ["process.stdin.pipe(process.stdout)", "setInterval(() => {}, 1000)"];
const ending = ({ status, signal, error }) => [status, signal, error?.code];
const caught = (work) => { try { work(); } catch (error) { return error; } };

console.log(run("console.log('out'); console.error('err'); process.exitCode = 3").output, ending(run("process.exit(3)")));
console.log(run(CAT, { input: "x".repeat(300000) }).stdout.length, run(CAT, { input: Buffer.from("hi"), encoding: "buffer" }).stdout);
fs.mkdirSync("sub");
console.log(run("console.log(path.basename(process.cwd()), process.env.A, process.env.B)", { cwd: "sub", env: { A: 1, B: undefined } }).stdout);
console.log(run("console.log(process.ppid)").stdout === `${process.pid}\n`);
console.log(ending(run(IDLE, { timeout: 50 })), ending(run(IDLE, { timeout: 50, killSignal: "SIGKILL" })));
console.log(run(`console.log('x'.repeat(99)); ${IDLE}`, { maxBuffer: 10 }).error.code);
fs.writeFileSync("plain.txt", "text");
for (const file of ["no-such-program", "./plain.txt"]) {
  const { error, status } = spawnSync(file, ["a"]);
  console.log(error.message, { ...error }, status);
}
const failed = caught(() => execFileSync(node, ["-e", "console.error('why'); process.exit(2)"], { stdio: "pipe" }));
console.log(failed.message.replace(node, "node"), failed.status, String(failed.stderr));
console.log([() => spawn(""), () => spawn(node, "a"), () => start("", { stdio: "loud" }), () => start("\0"), () => run("", { killSignal: "NO" })].map((work) => caught(work).code));
console.log("before");
run("console.log('between')", { stdio: "inherit" });
console.log("after");

(async () => {
  const events = [];
  const talker = start("console.log('hello'); process.exitCode = 4");
  for (const name of ["spawn", "exit", "close"]) talker.on(name, (...args) => events.push([name, ...args]));
  talker.stdout.on("data", (data) => events.push(["data", String(data)]));
  await once(talker, "close");
  console.log(events, talker.exitCode, talker.kill(), talker.killed);

  const echo = start(CAT);
  for (const line of ["one", "two"]) {
    echo.stdin.write(line);
    console.log(String(await once(echo.stdout, "data")));
  }
  let count = 0;
  echo.stdout.on("data", (data) => (count += data.length));
  echo.stdin.end(Buffer.alloc(500000));
  console.log(await once(echo, "close"), count);

  const absent = spawn("no-such-program");
  absent.on("error", (error) => console.log(error.message, error.syscall, absent.pid));
  console.log(await new Promise((resolve) => absent.on("close", resolve)));

  const [killed, signalled] = [start(IDLE), start(IDLE)];
  console.log(killed.kill("SIGINT"), process.kill(signalled.pid, 0), await once(killed, "exit"), killed.killed, killed.signalCode);
  process.kill(signalled.pid);
  console.log(await once(signalled, "close"), caught(() => process.kill(signalled.pid)).code);
  console.log(await once(start(IDLE, { timeout: 50 }), "close"));

  const collect = (code, options) => promisify(execFile)(node, ["-e", code], options);
  const reason = (promise) => promise.catch(({ name, code, killed, signal, stdout }) => ({ name, code, killed, signal, stdout }));
  console.log(await collect("console.log('é'); console.error(2)"));
  console.log(await reason(collect("console.log(1); process.exit(5)")), await reason(collect(IDLE, { timeout: 50 })));
  console.log(await reason(collect("console.log('abcdef')", { maxBuffer: 3 })), await reason(collect(IDLE, { signal: AbortSignal.timeout(20) })));

  const [from, to] = [fs.openSync("plain.txt"), fs.openSync("log.txt", "w")];
  const logger = start("console.log(fs.readFileSync(0, 'utf8')); console.error('and more')", { stdio: [from, to, to] });
  [from, to].forEach((fd) => fs.closeSync(fd));
  await once(logger, "exit");
  console.log(logger.stdout, fs.readFileSync("log.txt", "utf8"));

  const source = start("console.log('handed over')");
  await once(start(CAT, { stdio: [source.stdout, process.stdout, "ignore"] }), "close");

  fs.writeFileSync("forked.cjs", "console.log('forked', process.argv.slice(2))");
  console.log(await once(fork("forked.cjs", ["a"]), "exit"));

  // It has a timer fire while its stdin is open and silent, and ends without reading that to the end.
  const patient = start("const lines = readline.createInterface({ input: process.stdin }); lines.once('line', () => process.stdin.destroy()); setTimeout(() => console.log('tick'), 5)");
  console.log(String(await once(patient.stdout, "data")));
  patient.stdin.write("bye\n");
  console.log(await once(patient, "exit"));

  const left = start(IDLE, { stdio: "ignore" });
  left.unref();
  process.on("exit", () => console.log("left running", left.kill()));
})();
