// Why JSON could not be read or written, in Node 20's words. Each goes over it again after the engine has failed.

const CONTEXT = 10;

/** `undefined` if the text is valid. */
export function whyUnreadable(text) {
  let at = 0;
  const take = (pattern) => {
    pattern.lastIndex = at;
    if (!pattern.test(text)) return false;
    at = pattern.lastIndex;
    return true;
  };
  const peek = () => (take(/[ \t\n\r]*/y), text[at]);
  const accept = (mark) => peek() === mark && ++at;
  const fail = (words) => {
    throw words ? `${words} in JSON at position ${at}` : unexpected(text, at);
  };

  function string() {
    for (at++; ;) {
      take(/[ !#-[\]-\uffff]*/y);
      if (take(/"/y)) return;
      if (at === text.length) fail("Unterminated string");
      if (!take(/\\/y)) fail("Bad control character in string literal");
      if (take(/u/y)) {
        if (!take(/[\da-f]{4}/iy) && take(/[\da-f]*/iy)) fail("Bad Unicode escape");
      } else if (!take(/["\\/bfnrt]/y)) fail(at < text.length && "Bad escaped character");
    }
  }

  function number() {
    take(/-/y);
    if (!take(/0|[1-9]\d*/y)) fail("No number after minus sign");
    if (/\d/.test(text[at])) fail();
    if (take(/\./y) && !take(/\d+/y)) fail("Unterminated fractional number");
    if (take(/e[-+]?/iy) && !take(/\d+/y)) fail("Exponent part is missing a number");
  }

  function object() {
    if (accept("}")) return;
    let isFirst = true;
    do {
      if (peek() !== '"')
        fail(isFirst ? "Expected property name or '}'" : "Expected double-quoted property name");
      string();
      if (!accept(":")) fail(isFirst && "Expected ':' after property name");
      value();
      isFirst = false;
    } while (accept(","));
    if (!accept("}")) fail("Expected ',' or '}' after property value");
  }

  function array() {
    if (accept("]")) return;
    do value();
    while (accept(","));
    if (!accept("]")) fail("Expected ',' or ']' after array element");
  }

  function value() {
    if (accept("{")) return object();
    if (accept("[")) return array();
    if (text[at] === '"') return string();
    if (/[-\d]/.test(text[at] ?? "")) return number();
    for (const letter of { t: "true", f: "false", n: "null" }[text[at]] ?? fail()) {
      if (text[at] !== letter) fail();
      at++;
    }
  }

  try {
    value();
    if (peek() !== undefined) return `Unexpected non-whitespace character after JSON at position ${at}`;
  } catch (words) {
    if (typeof words === "string") return words;
  }
}

function unexpected(text, at) {
  if (at >= text.length) return "Unexpected end of JSON input";
  if (/[-\d"]/.test(text[at]))
    return `Unexpected ${text[at] === '"' ? "string" : "number"} in JSON at position ${at}`;
  if (["undefined", "NaN", "Infinity", "[object Object]"].includes(text))
    return `"${text}" is not valid JSON`;
  const isLong = text.length > 2 * CONTEXT;
  const [cutsStart, cutsEnd] = [isLong && at >= CONTEXT, isLong && at < text.length - CONTEXT];
  const shown = text.slice(cutsStart ? at - CONTEXT : 0, cutsEnd ? at + CONTEXT : undefined);
  return `Unexpected token '${text[at]}', ${cutsStart ? "..." : ""}"${shown}"${cutsEnd ? "..." : ""} is not valid JSON`;
}

/** The lines that trace the first circle in `root`. It calls no getter or `toJSON` a second time. */
export function traceCircle(root) {
  const done = new Set();
  const search = (value, key, trail) => {
    if (!value || typeof value !== "object" || done.has(value) || "toJSON" in value) return undefined;
    const start = trail.findIndex((step) => step.value === value);
    if (start >= 0) return describe(trail.slice(start), key);
    for (const name of Object.keys(value)) {
      const inner = Object.getOwnPropertyDescriptor(value, name).value;
      const label = Array.isArray(value) ? `index ${name}` : `property '${name}'`;
      const found = search(inner, label, [...trail, { value, key }]);
      if (found) return found;
    }
    done.add(value);
  };
  return search(root, "", []) ?? "";
}

function describe([first, ...steps], closing) {
  const kind = ({ value }) => `object with constructor '${value.constructor?.name ?? "Object"}'`;
  const lines = steps.map((step) => `|     ${step.key} -> ${kind(step)}`);
  if (lines.length > 3) lines.splice(2, lines.length - 3, "|     ...");
  return ["", `--> starting at ${kind(first)}`, ...lines, `--- ${closing} closes the circle`].join("\n    ");
}
