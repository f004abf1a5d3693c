const assert = require("assert"), fs = require("fs"), path = require("path"), EventEmitter = require("events");
const total = 4;
for (const attempt of [
  () => {
    assert.ok(total > 5);
  },
  () => {
    assert([1].includes(total));
  },
  () => assert(false, "own words"),
  () => fs.copyFileSync("nope", "b"),
  () => path.join("a", undefined),
  () => path.basename(1),
  () => Buffer.from(undefined),
  () => new EventEmitter().emit("error", "oops"),
]) try { attempt(); } catch (e) { console.log(e.code, e.message); }
class Queue extends EventEmitter { size = 2; }
console.log(new Queue(), { [Symbol("k")]: 1 }, require("querystring").parse("a=1"), new DataView(new ArrayBuffer(1)));
