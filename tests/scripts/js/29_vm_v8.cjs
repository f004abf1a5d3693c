const vm = require("vm"), v8 = require("v8");
const context = vm.createContext({ price: 10, count: 0, log: (x) => console.log("log", x) });
for (const rule of ["total = price * 3", "var big = total > 20", "let hidden = 2", "hidden + 1", "typeof require", "typeof process", "nope + 1", "log(big)",
  "function bump() { return ++count; }", "var price = 11", "null.x", "while (true) {}"]) {
  try { console.log(rule, "=>", vm.runInContext(rule, context, { timeout: 200 })); } catch (e) { console.log(e.name, e.message, e.code); }
}
context.bump();
context.big = "changed";
console.log(context.count, context.price, vm.runInContext("big", context), vm.isContext(context), typeof total);
const script = new vm.Script("({ sum: a + b, list: [a, b], at: new Map([[a, b]]) })");
console.log(script.runInNewContext({ a: 1, b: 2 }), vm.runInNewContext("[]") instanceof Array, vm.runInThisContext("1 + 1"));
try { new vm.Script("1 +"); } catch (e) { console.log(e.name); }
const value = { m: new Map([[1, new Set([2n])]]), at: new Date(0), bytes: Buffer.from("hi"), re: /a/g, none: undefined };
value.self = value;
console.log(v8.deserialize(v8.serialize(value)));
