// TypeScript to JavaScript. Lines keep their numbers, unless there are decorators.

import { transform } from "sucrase";
import { parse } from "sucrase/dist/esm/parser/index.js";
import { compileDecorators } from "./decorators.js";

const DECLARERS = ["const", "let", "var", "function", "class", "enum", "namespace"];
const ACCESS = ["public", "private", "protected", "readonly", "override"];
const MODIFIERS = ["async", "abstract", "enum", "*"];

export function stripTypes(source, file, options = {}) {
  const place = decoratorsIn(source);
  if (place) return compileDecorators(source, file, place === "parameter");
  let text = source;
  for (let rewritten; /\bnamespace\s/.test(text) && (rewritten = expandNamespace(text));) text = rewritten;
  if (/\bconstructor\b/.test(text) && ACCESS.some((word) => text.includes(word)))
    text = declareParameters(text);
  const { code } = transform(text, {
    transforms: ["typescript"],
    disableESTransforms: true,
    filePath: file,
    ...options,
  });
  return code;
}

function decoratorsIn(source) {
  if (!/(^|[\s(,{;])@[\w$(]/.test(source)) return undefined;
  try {
    return wordsOf(source).some(({ word }) => word === "@") && "class";
  } catch (error) {
    // The parser knows none on a parameter.
    if (source[error.pos] === "@") return "parameter";
    throw error;
  }
}

const wordsOf = (text) =>
  parse(text, false, true, false).tokens.map(({ start, end }) => ({
    start,
    end,
    word: text.slice(start, end),
  }));

/** Declares parameter properties at the top of their class, where TypeScript has them among its keys. */
function declareParameters(text) {
  const words = wordsOf(text);
  const [open, insertions] = [[], []];
  words.forEach(({ word }, index) => {
    if (["{", "${", "(", "["].includes(word)) open.push(index);
    else if (["}", ")", "]"].includes(word)) open.pop();
    else if (ACCESS.includes(word) && words[open.at(-1) - 1]?.word === "constructor") {
      const name = words[index + 1].word;
      if (
        !ACCESS.includes(name) &&
        /^[\p{ID_Start}_$]/u.test(name) &&
        /^[:?=,)]$/.test(words[index + 2].word)
      )
        insertions.push([words[open.at(-2)].end, `${name};`]);
    }
  });
  return insertions
    .sort(([a], [b]) => a - b)
    .reduceRight((whole, [at, field]) => whole.slice(0, at) + field + whole.slice(at), text);
}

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
