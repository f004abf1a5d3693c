const { spawnSync } = require("child_process");
const fs = require("fs");
const path = require("path");

const files = {
  "package.json": "{}",
  "show.js": "console.log(process.argv.slice(1).map((word) => word.replace(process.cwd(), '.')), process.execArgv, require.main === module)",
  "app/package.json": '{ "main": "start" }',
  "app/start.js": "console.log('app')",
  "module.mjs": "import './first.cjs'; console.log(await 'module')",
  "first.cjs": "console.log('required')",
  "second.mjs": "console.log(await 'imported')",
  "broken.js": "let = = 1",
  "vars.env": "# note\nA=1 # one\nexport B=\"two\\nlines\"\nC='#3'\nKEPT=file\n",
  "suite/a.test.js": "require('node:test')('good', () => {})",
  "suite/test/b.js": "const test = require('node:test'); test('fine', () => {}); test('bad', () => { throw 1 })",
  "suite/helper.js": "throw 1",
  "suite/node_modules/c.test.js": "throw 1",
};
for (const [name, text] of Object.entries(files)) {
  fs.mkdirSync(path.dirname(name), { recursive: true });
  fs.writeFileSync(name, text);
}
const node = (args, options) => spawnSync(process.execPath, args, { encoding: "utf8", ...options });
function show(args, options) {
  const { status, stdout, stderr } = node(args, options);
  console.log(JSON.stringify([args, status, stdout, /\w*Error\b|bad option: .*|requires an argument|not both|not found/.exec(stderr)?.[0]]));
}

show(["--no-warnings", "--max-old-space-size=64", "show", "-e", "--", "a"]);
show(["--", "app"]);
show(["module.mjs"]);
show(["absent.js"]);
show(["-p", "[process.argv.slice(1), process.execArgv, __filename, require.main]", "--", "-a", "b"]);
show(["-pe", "const { URL } = url, process = require('process'); path.basename(new URL('a:/b/c').pathname) + typeof crypto.createHash"]);
show(["-p", "'use strict'; (function () { return this })()"]);
show(["--eval=import('./second.mjs')"]);
show(["-e", "import os from 'os'; console.log(await typeof os.EOL)"]);
show(["--input-type=module", "-e", "console.log(typeof require)"]);
show(["--input-type=commonjs", "-e", "import 'os'"]);
show(["-e", "throw new RangeError()"]);
show(["-e", ""]);
show([], { input: "console.log(__filename, typeof require)" });
show(["-", "a"], { input: "console.log(process.argv.slice(1))" });
show(["-p"], { input: "6 * 7" });
show(["-c", "module.mjs"]);
show(["--check", "broken.js"]);
show(["--import", "./second.mjs", "-r", "./first.cjs", "app"]);
show(["app"], { env: { NODE_OPTIONS: '--require "./first.cjs"' } });
show(["--env-file=vars.env", "-p", "const { A, B, C, KEPT } = process.env; [A, B, C, KEPT]"], { env: { KEPT: "own" } });
show(["--env-file=absent.env", "app"]);
show(["--no-such-flag"]);
show(["-e"]);
show(["-c", "-e", "1"]);
console.log(node(["-v"]).stdout === `${process.version}\n`);
for (const args of [[], ["a.test.js"], ["--test-name-pattern=^(good|fine)$"]]) {
  const { status, stdout } = node(["--test", "--test-reporter=spec", ...args], { cwd: "suite" });
  console.log(status, stdout.match(/^ℹ (tests|pass|fail|skipped) \d+$/gm));
}
