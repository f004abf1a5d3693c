// Every rule of Node's search for a module, with `require` and with `import`.
const fs = require("fs"), path = require("path"), { createRequire } = require("module");
const root = process.cwd();
function put(file, text = "module.exports = __filename;") {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, typeof text === "string" ? text : JSON.stringify(text));
}
function pkg(directory, manifest, files) {
  put(`${directory}/package.json`, manifest);
  for (const file of files.split(" ").filter(Boolean)) put(`${directory}/${file}`);
}
const link = (target, file) => (fs.mkdirSync(path.dirname(file), { recursive: true }), fs.symlinkSync(target, file));

pkg("app", {
  name: "@me/app",
  exports: { ".": "./a.js", "./tools/*": "./lib/*.js" },
  imports: { "#a": "./a.js", "#lib/*.js": "./lib/*.js", "#dep": "mapped/feature", "#either": { import: "./a.js", require: "./lib/b.js" }, "#up": "../x.js", "#gone": "absent", "#none": null },
}, "a.js lib/b.js lib/index.js both.js both/index.js only.cjs odd#name.js sp.ace.js é.js notes.txt test.js");
put("app/data.json", "7");
put("app/probe.mjs", "export const load = (name) => import(name); export const find = (name) => import.meta.resolve(name);");
const nm = "app/node_modules";
pkg(`${nm}/mapped`, { exports: {
  ".": { types: "./no.js", browser: "./no.js", node: { import: "./i.js", require: "./r.js" }, default: "./no.js" },
  "./feature": [{ deno: "./no.js" }, "not-relative", "./feature.js"],
  "./p/*": "./p/*.js", "./p/*.js": "./p/*.js", "./p/private/*": null, "./p/deep/*/x": "./d/*/*.js",
  "./bare": "./feature", "./dir/": "./p/", "./folder": "./p", "./out": "./../plain/lib/main.js", "./inner": "./node_modules/x/index.js",
  "./numeric": { 0: "./r.js" }, "./browser": { browser: "./r.js" }, "./empty": [], "./nested": { node: { deno: "./no.js" }, default: "./r.js" },
  "./sync": { "module-sync": "./i.js", default: "./r.js" },
} }, "i.js r.js feature.js p/one.js p/a/b.js p/private/x.js d/k/k.js index.js");
pkg(`${nm}/sugar`, { exports: "./s.js", main: "./index.js" }, "s.js index.js");
pkg(`${nm}/conditions`, { exports: { require: "./r.js" } }, "r.js");
pkg(`${nm}/mixed`, { exports: { ".": "./r.js", default: "./r.js" } }, "r.js");
pkg(`${nm}/nulled`, { exports: null, main: "m" }, "m.js");
pkg(`${nm}/plain`, { main: "lib/main", module: "no.js" }, "lib/main.js lib/other.js");
pkg(`${nm}/plain/sub`, { main: "../lib/other.js" }, "");
pkg(`${nm}/main-dir`, { main: "lib" }, "lib/index.js");
pkg(`${nm}/main-gone`, { main: "gone.js" }, "index.js");
pkg(`${nm}/hollow`, { main: "gone.js" }, "");
pkg(`${nm}/@scope/name`, {}, "index.js deep.js");
pkg(`${nm}/fs`, {}, "index.js");
pkg(`${nm}/test`, {}, "index.js");
put(`${nm}/single.js`);
put("node_modules/above/index.js");
put("node_modules/plain/extra.js");
put("elsewhere/node_modules/far/index.js");
put("elsewhere/near.js");
// As pnpm lays them out.
put("store/top/node_modules/top/index.js", "module.exports = require('below');");
put("store/below/node_modules/below/index.js");
link("../../below/node_modules/below", "store/top/node_modules/below");
link("../../store/top/node_modules/top", `${nm}/top`);
link("lib/b.js", "app/alias.js");
link("loop.js", "app/loop.js");

const short = (value) => String(value).replaceAll(root, "");
const tell = (work) => { try { return short(work()); } catch (error) { return error.code ?? error.name; } };
const from = createRequire(`${root}/app/main.js`);

async function main() {
  const { load, find } = await import(`${root}/app/probe.mjs`);
  for (const name of `./a ./a.js ./a.js/ ./lib ./lib/ ./both ./both/ . .. ./only ./only.cjs ./sp.ace ./odd#name.js ./odd%23name.js ./%C3%A9.js
    ./lib%2Fb.js ./a.js?v=1 ./notes.txt ./absent.js ./alias.js ./loop.js ${root}/app/a.js file://${root}/app/a.js
    mapped mapped/feature mapped/p/one mapped/p/one.js mapped/p/a/b mapped/p/private/x mapped/p/deep/k/x mapped/p/../i mapped/p/none mapped/bare
    mapped/dir/one.js mapped/folder mapped/out mapped/inner mapped/numeric mapped/browser mapped/empty mapped/nested mapped/sync
    mapped/index.js mapped/package.json sugar sugar/s.js conditions mixed nulled plain plain/lib/other plain/lib/other.js plain/sub
    plain/extra.js main-dir main-gone hollow @scope/name @scope/name/deep.js @scope single above top below far fs/ test absent
    @me/app @me/app/tools/b @me/app/a.js #a #lib/b.js #dep #either #up #gone #none #other # node:absent https://a.test/a.js`.split(/\s+/)) {
    const imported = await load(name).then((module) => short(module.default), (error) => error.code ?? error.name);
    console.log(short(name), "|", tell(() => from(name)), "|", imported);
  }
  for (const name of ["./absent.js", "./alias.js?a#b", "top", "fs", "absent"]) console.log(tell(() => find(name)));

  const paths = [`${root}/elsewhere/deep`, `${root}/elsewhere`];
  for (const name of ["far", "./near", "plain/lib/other", "fs", "node:fs"]) console.log(tell(() => from.resolve(name, { paths })));
  console.log(tell(() => from.resolve("far", { paths: "elsewhere" })), tell(() => from("")), tell(() => from(1)), tell(() => createRequire("a.js")));
  console.log(from.resolve.paths("fs"), short(from.resolve.paths("./a")), short(from.resolve.paths("x").slice(0, 2)));
  process.env.NODE_PATH = `/absent:${root}/elsewhere/node_modules`;
  require("module")._initPaths();
  console.log(tell(() => from("far")), await load("far").catch((error) => error.code));
  console.log(from("./data"), from("fs") === fs, require.main === module, module.id, module.parent, short(module.paths[0]));

  put("app/count.js", "module.exports = 1;");
  put("app/parent.js", "require('./count'); module.exports = module.children.map((child) => [child.id, child.parent === module, child.loaded]);");
  console.log(short(from("./parent")));
  put("app/count.js", "module.exports = 2;");
  delete from.cache[from.resolve("./count")];
  console.log(from("./count"));
  from.extensions[".txt"] = (module, file) => module._compile(`module.exports = ${fs.readFileSync(file).length}`, file);
  put("app/other.txt", "four");
  console.log(from("./other"));
  put("app/asks.js", "require('absent')");
  try { from("./asks"); } catch (error) { console.log(short(error.requireStack)); }

  put("app/state.mjs", "export default {}; export const url = import.meta.url;");
  put("app/unwrapped.mjs", "const value = 5; export { value as 'module.exports' };");
  link("state.mjs", "app/same.mjs");
  const [one, same, other] = await Promise.all(["./state.mjs", "./same.mjs", "./state.mjs?2"].map(load));
  console.log(one === same, one.default === other.default, short(other.url));
  console.log(from("./state.mjs").default === one.default, from("./state.mjs").__esModule, from("./unwrapped.mjs"));
  console.log((await load("data:text/javascript,export default 6 * 7")).default);

  // A package's "type" stops at a node_modules.
  pkg("typed", { type: "module" }, "node_modules/untyped/index.js");
  console.log(tell(() => createRequire(`${root}/typed/`)("untyped")));
}
main();
