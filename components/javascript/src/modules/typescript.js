// TypeScript to JavaScript. Lines keep their numbers.

import { transform } from "sucrase";
import { parse } from "sucrase/dist/esm/parser/index.js";
import { unsupported } from "../errors.js";

const DECLARERS = ["const", "let", "var", "function", "class", "enum", "namespace"];
const MODIFIERS = ["async", "abstract", "enum", "*"];

export function stripTypes(source, file) {
  let text = source;
  for (let rewritten; /\bnamespace\s/.test(text) && (rewritten = expandNamespace(text));) text = rewritten;
  const { code } = transform(text, { transforms: ["typescript"], disableESTransforms: true, filePath: file });
  if (code.includes("@") && wordsOf(text).some(({ word }) => word === "@")) {
    throw unsupported(`${file}: decorators are not supported; call the function yourself`);
  }
  return code;
}

const wordsOf = (text) =>
  parse(text, false, true, false).tokens.map(({ start, end }) => ({
    start,
    end,
    word: text.slice(start, end),
  }));

/** The first namespace as a function that fills an object, since the stripper would drop it whole. */
function expandNamespace(text) {
  const words = wordsOf(text);
  const at = words.findIndex(
    ({ word }, index) =>
      word === "namespace" && words[index + 2]?.word === "{" && words[index - 1]?.word !== "declare",
  );
  if (at < 0) return undefined;
  const name = words[at + 1].word;
  let [body, copied, getters] = ["", words[at + 2].end, ""];
  for (let [index, depth] = [at + 3, 1]; index < words.length; index++) {
    const { word, start, end } = words[index];
    depth += word === "{" || word === "${" ? 1 : word === "}" ? -1 : 0;
    if (depth === 0) {
      const opening = `var ${name}; ${name} ??= {}; ((__self) => {${getters}`;
      return (
        text.slice(0, words[at].start) +
        opening +
        body +
        text.slice(copied, start) +
        `})(${name});` +
        text.slice(end)
      );
    }
    if (word !== "export" || depth > 1) continue;
    [body, copied] = [body + text.slice(copied, start), end];
    const following = words.slice(index + 1, index + 6).map((next) => next.word);
    if (!following.slice(0, 2).some((next) => DECLARERS.includes(next))) continue;
    const member = following.find((next) => !DECLARERS.includes(next) && !MODIFIERS.includes(next));
    getters += `Object.defineProperty(__self, "${member}", { get: () => ${member}, enumerable: true, configurable: true });`;
  }
}
