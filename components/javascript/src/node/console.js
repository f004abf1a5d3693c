// `console`.

import extracted from "node-inspect-extracted";
import { now } from "../native.js";

const { formatWithOptions, getStringWidth, inspect } = extracted;

export class Console {
  #indent = "";
  #counts = new Map();
  #timers = new Map();
  #streams;

  constructor(stdout, stderr) {
    this.#streams = stdout.write
      ? [stdout, stderr ?? stdout]
      : [stdout.stdout, stdout.stderr ?? stdout.stdout];
    for (const name of Object.getOwnPropertyNames(Console.prototype)) {
      if (name !== "constructor") this[name] = this[name].bind(this);
    }
    Object.assign(this, { info: this.log, debug: this.log, warn: this.error, groupCollapsed: this.group });
  }

  #print(stream, args) {
    const text = args.length === 1 && typeof args[0] === "string" ? args[0] : formatWithOptions({}, ...args);
    this.#streams[stream].write(`${this.#indent ? text.replace(/^/gm, this.#indent) : text}\n`);
  }

  log(...args) {
    this.#print(0, args);
  }

  error(...args) {
    this.#print(1, args);
  }

  dir(value, options) {
    this.#print(0, [inspect(value, { customInspect: false, ...options })]);
  }

  trace(...args) {
    this.#print(1, [new Error(formatWithOptions({}, ...args)).stack.replace(/^Error/, "Trace")]);
  }

  assert(holds, ...args) {
    if (!holds)
      this.#print(1, [`Assertion failed${args.length ? `: ${formatWithOptions({}, ...args)}` : ""}`]);
  }

  group(...args) {
    if (args.length) this.#print(0, args);
    this.#indent += "  ";
  }

  groupEnd() {
    this.#indent = this.#indent.slice(2);
  }

  count(label = "default") {
    this.#counts.set(label, (this.#counts.get(label) ?? 0) + 1);
    this.#print(0, [`${label}: ${this.#counts.get(label)}`]);
  }

  countReset(label = "default") {
    this.#counts.delete(label);
  }

  time(label = "default") {
    this.#timers.set(label, now());
  }

  timeLog(label = "default", ...args) {
    if (!this.#timers.has(label)) return this.#print(1, [`Warning: No such label '${label}'`]);
    const elapsed = now() - this.#timers.get(label);
    this.#print(0, [
      "%s: %s",
      label,
      elapsed < 1000 ? `${Number(elapsed.toFixed(3))}ms` : `${(elapsed / 1000).toFixed(3)}s`,
      ...args,
    ]);
  }

  timeEnd(label = "default") {
    this.timeLog(label);
    this.#timers.delete(label);
  }

  clear() {}

  table(data, columns) {
    this.#print(0, [isObject(data) ? drawTable(tabulate(data, columns)) : data]);
  }
}

const isObject = (value) => value !== null && typeof value === "object";

function cell(value) {
  const isLarge = isObject(value) && !Array.isArray(value) && Object.keys(value).length > 2;
  return inspect(value, { depth: isLarge ? -1 : 0, maxArrayLength: 3, breakLength: Infinity });
}

/** Rows of text, the heading first. */
function tabulate(data, columns) {
  if (data instanceof Map)
    return [
      ["(iteration index)", "Key", "Values"],
      ...[...data].map((pair, index) => [index, ...pair].map(cell)),
    ];
  if (data instanceof Set)
    return [["(iteration index)", "Values"], ...[...data].map((value, index) => [index, value].map(cell))];
  const rows = Object.entries(data);
  const keys = columns ?? Object.keys(Object.assign({}, ...rows.map(([, row]) => row).filter(isObject)));
  const hasValues = !columns && rows.some(([, row]) => !isObject(row));
  const line = ([index, row]) => [
    index,
    ...keys.map((key) => (isObject(row) && Object.hasOwn(row, key) ? cell(row[key]) : "")),
    ...(hasValues ? [isObject(row) ? "" : cell(row)] : []),
  ];
  return [["(index)", ...keys, ...(hasValues ? ["Values"] : [])], ...rows.map(line)];
}

function drawTable([heading, ...rows]) {
  const widths = heading.map((name, column) =>
    rows.reduce((most, row) => Math.max(most, getStringWidth(row[column])), getStringWidth(name)),
  );
  const rule = (left, joint, right) =>
    left + widths.map((width) => "─".repeat(width + 2)).join(joint) + right;
  const line = (row) =>
    `│ ${row.map((text, column) => text + " ".repeat(widths[column] - getStringWidth(text))).join(" │ ")} │`;
  return [
    rule("┌", "┬", "┐"),
    line(heading),
    rule("├", "┼", "┤"),
    ...rows.map(line),
    rule("└", "┴", "┘"),
  ].join("\n");
}

// Through `process`, because scripts replace `process.stdout.write` to capture what is logged.
export const console = new Console(
  { write: (text) => process.stdout.write(text) },
  { write: (text) => process.stderr.write(text) },
);
