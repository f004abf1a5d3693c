import { writeFileSync } from "node:fs";
import type { Stats } from "node:fs";

enum Level { Low, High = 5 }
interface Shape { area(): number }
type Result<T> = { ok: true; value: T } | { ok: false; error: string };
abstract class Base implements Shape { protected constructor(public readonly name: string) {} abstract area(): number; }
class Circle extends Base { constructor(private radius: number) { super("circle"); } override area(): number { return Math.round(Math.PI * this.radius ** 2); } }
function first<T>(items: readonly T[]): Result<T> { return items.length ? { ok: true, value: items[0]! } : { ok: false, error: "empty" }; }
const config = { retries: 3 } as const satisfies Record<string, number>;
let stats: Stats | undefined;
console.log(Level.High, Level[0], new Circle(2), new Circle(2).area(), first<string>([]), config, stats?.size);
writeFileSync("twice.ts", "export const twice = (n: number): number => 2 * n;");
const sibling = "./twice.ts";
import(sibling).then(({ twice }) => console.log(twice(21)));
