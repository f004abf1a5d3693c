const fs = require("fs");
const path = require("node:path");
fs.mkdirSync("node_modules/pad/lib", { recursive: true });
fs.writeFileSync("node_modules/pad/package.json", '{"name":"pad","exports":{".":"./lib/main.js"}}');
fs.writeFileSync("node_modules/pad/lib/main.js", "module.exports = (s, n) => String(s).padStart(n, '0');");
fs.writeFileSync("config.json", '{"port": 80}');
fs.writeFileSync("counter.cjs", "let n = 0; exports.next = () => ++n; exports.isMain = require.main === module;");
console.log(require("pad")(7, 3), require("./config").port, require("./counter.cjs").next(), require("./counter.cjs"));
console.log(require.main === module, path.basename(__filename), __dirname === process.cwd(), this === module.exports);
try { require("left-pad"); } catch (error) { console.log(error.code); }
setTimeout(() => console.log("timeout"), 0);
Promise.resolve().then(() => console.log("promise"));
process.nextTick(() => console.log("tick"));
setTimeout(() => fs.readFile("config.json", "utf8", (error, text) => {
  setTimeout(() => console.log("timeout after I/O"), 0);
  setImmediate(() => console.log("immediate", error, text));
  import("./counter.cjs").then(({ next }) => process.on("exit", (code) => console.log("exit", code, next())));
}), 5);
