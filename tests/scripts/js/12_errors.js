class HttpError extends Error { constructor(status, options) { super(`status ${status}`, options); this.name = "HttpError"; this.status = status; } }
const attempts = [
  () => undefined.x, () => null.y.z, () => missing, () => JSON.parse("{bad"), () => JSON.parse(""), () => new Array(-1), () => (1).toFixed(101),
  () => { throw new HttpError(404, { cause: new Error("inner") }); }, () => { Object.freeze({ a: 1 }).a = 2; }, () => BigInt(1) + 1,
  () => [].reduce((a) => a), () => new Date("nope").toISOString(), () => new URL("nope"), () => structuredClone(() => {}), () => JSON.stringify(1n),
  () => { const fixed = 1; fixed = 2; }, () => { const o = {}; o.run(); }, () => [...5], () => decodeURIComponent("%"), () => "x".repeat(-1),
];
for (const [index, attempt] of attempts.entries()) {
  try { attempt(); } catch (error) { console.log(error.name, [13, 15, 17, 19].includes(index) ? "" : error.message, error.code ?? "", error.cause?.message ?? ""); }
}
const error = new HttpError(500);
console.log(error.stack.split("\n")[0], error instanceof HttpError, JSON.stringify(error));
try { await Promise.any([Promise.reject(1)]); } catch (all) { console.log(all.message, all.errors); }
const depth = (n) => (n ? 1 + depth(n - 1) : 0);
console.log(depth(9000));
try { depth(Infinity); } catch (overflow) { console.log(overflow.name, overflow.message); }
