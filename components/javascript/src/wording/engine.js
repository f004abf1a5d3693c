// V8's words for the engine's errors. Scripts print these, and some match on them.

import { calleeAt, expressionAt, PATH } from "./site.js";

/** What needs no more than the engine's own message. */
const PLAIN = [
  [/^cannot read property '(.*)' of (undefined|null)$/, "Cannot read properties of $2 (reading '$1')"],
  [/^cannot set property '(.*)' of (undefined|null)$/, "Cannot set properties of $2 (setting '$1')"],
  [/^'(\d+)' is read-only$/, "Cannot assign to read only property '$1' of object '[object Array]'"],
  [/^'(.*)' is read-only$/, "Cannot assign to read only property '$1' of object '#<Object>'"],
  [/^(.*) is not initialized$/, "Cannot access '$1' before initialization"],
  [/^circular reference$/, "Converting circular structure to JSON"],
  [/^invalid array length$/, "Invalid array length"],
  [/^Date value is NaN$/, "Invalid time value"],
  [/^BigInt are forbidden in JSON.stringify$/, "Do not know how to serialize a BigInt"],
  [/^cannot convert bigint to number$/i, "Cannot mix BigInt and other types, use explicit conversions"],
  [/^BigInt division by zero$/, "Division by zero"],
  [/^invalid number of digits$/, "toFixed() digits argument must be between 0 and 100"],
  [/^invalid repeat count$/, "Invalid count value"],
  [/^invalid code point$/, "Invalid code point"],
  [/^(malformed UTF-8|expecting hex digit|expecting %)$/, "URI malformed"],
  [/^object is not extensible$/, "Cannot add property, object is not extensible"],
  [/^empty array$/, "Reduce of empty array with no initial value"],
  [/^cannot convert symbol to (string|number)$/, "Cannot convert a Symbol value to a $1"],
  [/^toPrimitive$/, "Cannot convert object to primitive value"],
  [/^invalid value used as WeakMap key$/, "Invalid value used as weak map key"],
  [/^invalid 'instanceof' right operand$/, "Right-hand side of 'instanceof' is not an object"],
  [/^regexp must have the 'g' flag$/, "String.prototype.replaceAll called with a non-global RegExp argument"],
  [/^no setter for property$/, "Cannot set property which has only a getter"],
  [/^invalid 'in' operand$/, "Cannot use 'in' operator to search in a value that is not an object"],
  [/^out of bound$/, "Offset is outside the bounds of the DataView"],
  [
    /^private class field '(.*)' does not exist$/,
    "Cannot read private member $1 from an object whose class did not declare it",
  ],
];

const MEMBER = `^(?:${PATH})\\.([\\w$]+)`;
const fill = (text, pattern, words) => {
  const match = new RegExp(pattern).exec(text);
  return match?.[0].replace(new RegExp(pattern), words);
};

/** What needs the source text around the place. Each gives nothing where that is unclear. */
const FROM_SOURCE = [
  [
    /^not a (function|constructor)$/,
    (before, after) => {
      const callee = calleeAt(before, after);
      return callee && `${callee.text} is not a ${callee.isNew ? "constructor" : "function"}`;
    },
  ],
  [
    /^(value is not iterable|cannot read property 'Symbol.iterator' of \w+)$/,
    (before, after) => {
      const name = /(\bof\s+|\[\s*\.\.\.)$/.test(before) && expressionAt(after);
      return name && `${name} is not iterable`;
    },
  ],
  [
    /^'(.*)' is read-only$/,
    (before, after, [, name]) => {
      const line = before.slice(before.lastIndexOf("\n") + 1) + after.split("\n", 1)[0];
      const assignment = `(?<![.\\w$]|(const|let|var) )${RegExp.escape(name)}\\s*(\\+\\+|--|[-+*/%|&?]*=(?![=>]))`;
      return !/^\d/.test(name) && new RegExp(assignment).test(line) && "Assignment to constant variable.";
    },
  ],
  [
    /^object is not extensible$/,
    (_, after) => fill(after, `${MEMBER}\\s*=(?!=)`, "Cannot add property $1, object is not extensible"),
  ],
  [
    /^Cannot convert undefined or null to object$/,
    (before, after) => {
      // The place is before the pattern, and nothing tells which of the two values it got.
      const patterns = [
        ...after.matchAll(new RegExp(`\\{\\s*([\\w$]+)[^{}]*\\}\\s*=\\s*(${PATH})\\s*(?:;|$)`, "gm")),
      ];
      if (patterns.length !== 1 || calleeAt(before, after)?.text.startsWith("Object.")) return undefined;
      return `Cannot destructure property '${patterns[0][1]}' of '${patterns[0][2]}' as it is undefined or null.`;
    },
  ],
  [
    /^could not delete property$/,
    (_, after) => fill(after, MEMBER, "Cannot delete property '$1' of #<Object>"),
  ],
  [
    /^invalid number of digits$/,
    (before, after) =>
      calleeAt(before, after)?.text.endsWith("toPrecision") &&
      "toPrecision() argument must be between 1 and 100",
  ],
  [
    /^class constructors must be invoked with 'new'$/,
    (before, after) => {
      const name = [...(before + after.split("\n", 1)[0]).matchAll(/\bclass\s+([\w$]+)/g)].at(-1)?.[1];
      return name && `Class constructor ${name} cannot be invoked without 'new'`;
    },
  ],
];

/** `around` gives the source text before and after the place of the error, if that is a script's. */
export function reword(message, around) {
  if (![PLAIN, FROM_SOURCE].some((table) => table.some(([pattern]) => pattern.test(message)))) return message;
  const texts = around();
  // A script's own error may happen to have the engine's words.
  if (texts && /^(Type|Range|Syntax|Reference)Error\(/.test(texts[1])) return message;
  for (const [pattern, describe] of texts ? FROM_SOURCE : []) {
    const match = pattern.exec(message);
    const words = match && describe(...texts, match);
    if (words) return words;
  }
  const plain = PLAIN.find(([pattern]) => pattern.test(message));
  return plain ? message.replace(...plain) : message;
}
