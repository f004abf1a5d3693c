import assert from "node:assert/strict";
import util from "node:util";

assert.deepEqual({ a: new Set([1]), b: [new Date(0)] }, { a: new Set([1]), b: [new Date(0)] });
assert.throws(() => { throw new RangeError("too far"); }, { name: "RangeError", message: /far/ });
await assert.rejects(async () => { throw new TypeError("x"); }, TypeError);
assert.match("abc", /b/);
for (const check of [() => assert.equal(1, 2), () => assert.deepEqual({ a: 1, b: [1, 2] }, { a: 1, b: [1, 3] }), () => assert.ok(false, "custom"), () => assert.equal("a", "b"), () => assert.throws(() => {})]) {
  try { check(); } catch (error) { console.log(error.name, error.code, error.operator, JSON.stringify(error.message)); }
}
console.log(util.isDeepStrictEqual([1], ["1"]), util.format("%i %f %s", 1.5, "2.5", [1]), util.inspect("a'b"), util.types.isDate(new Date()));
console.log(util.parseArgs({ args: ["-v", "--name=x", "file"], options: { verbose: { type: "boolean", short: "v" }, name: { type: "string" } }, allowPositionals: true }));
const copy = structuredClone({ when: new Date(0), seen: new Map([[1, new Set([2])]]), bytes: new Uint8Array([1]) });
console.log(copy, util.inspect({ a: 1, b: [1, 2] }, { compact: false }));
assert.equal(1 + 1, 3);
