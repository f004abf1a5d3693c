class Account { #pin = 1; static count = 0; constructor(name) { this.name = name; this.tags = new Set(["a"]); } get upper() { return this.name.toUpperCase(); } }
const circular = { name: "loop" };
circular.self = circular;
console.log(new Account("x"), Account, [1, , 3], new Map([[{ a: 1 }, [1, 2]]]), circular);
console.log({ a: { b: { c: { d: 1 } } }, f() {}, g: () => {}, s: Symbol("s"), n: 10n, z: -0, d: new Date(0), r: /a/g });
console.log(Array.from({ length: 30 }, (_, i) => i * i), new Uint8Array(3), Buffer.from("hi"));
console.log(Promise.resolve(4), new Map([[1, 2]]).keys(), new Set("ab").values(), Object.create(null), [undefined, null], new WeakMap());
console.log("%s is %d, %j %o%%", "x", 4.5, { a: 1 }, [1]);
console.table([{ id: 1, name: "Zoë" }, { id: 22, extra: [1, 2] }]);
console.table({ a: 1, b: { x: 2 } });
console.group("group"); console.log("in\nside", { a: 1 }); console.groupEnd(); console.count(); console.count();
console.dir({ a: { b: { c: { d: 1 } } } }, { depth: null });
console.log(await Promise.allSettled([1, Promise.reject("no")]), "abc".match(/(?<x>b)/), new URLSearchParams("a=1&b=2"));
console.log(new URL("https://u:p@example.com:8080/a b?x=1#h"), new Headers({ a: "1" }), (function* () {})());
