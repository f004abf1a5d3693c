import { inspect } from "node:util";
function logged<T extends (...args: any[]) => any>(method: T, context: ClassMethodDecoratorContext) {
  return function (this: unknown, ...args: Parameters<T>) {
    console.log("call", String(context.name), inspect(args));
    return method.apply(this, args);
  };
}
const doubled = (_: undefined, _context: ClassFieldDecoratorContext) => (value: number) => value * 2;
const registry: string[] = [];
const register = (tag: string) => (_: Function, context: ClassDecoratorContext) => void registry.push(`${tag}:${context.name}`);
enum Mode { Fast, Safe }
@register("service")
class Calculator {
  @doubled base = 2;
  constructor(private readonly mode: Mode) {}
  @logged add(a: number, b: number) { return this.base + a + b; }
}
const calculator = new Calculator(Mode.Safe);
console.log(calculator.add(1, 2), registry, calculator.base);
