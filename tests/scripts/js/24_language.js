const people = [{ name: "b", age: 30 }, { name: "a", age: 30 }, { name: "c", age: 4 }];
console.log(people.toSorted((x, y) => y.age - x.age).map(({ name }) => name), people.findLast(({ age }) => age > 5), [1, [2, [3]]].flat(Infinity).at(-1));
console.log("Zoë 2026-01-02".replace(/(?<y>\d{4})-(?<m>\d\d)-(\d\d)/, "$3/$<m>/$<y>"), [..."a1b22".matchAll(/(?<=\p{L})\d+/gu)].map(String), "ß".toUpperCase(), "é".normalize("NFD").length);
console.log(0.1 + 0.2, (1.005).toFixed(2), 1e21, (255).toString(2), 2n ** 70n, (0.00001234).toExponential(1), parseFloat("1e3x"), Math.hypot(3, 4), (1234.5678).toPrecision(6));
const watched = new Proxy({}, { set: (target, key, value) => (console.log("set", key), Reflect.set(target, key, value)) });
watched.x ||= 5;
async function* pages() { yield [1]; yield [2, 3]; }
for await (const page of pages()) console.log(page, watched);
console.log(JSON.stringify({ a: [1, { b: undefined, c: NaN }], d: new Date(0) }, null, 2), new Date(2026, 0, 31).getDay(), typeof performance.now());
for (let line = 0; line < 1500; line++) process.stdout.write(line % 500 ? "" : `${line}\n`);
await new Promise(() => {});
