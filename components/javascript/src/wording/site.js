// Reads the expression that failed from the source text. The engine's place is the last name that it evaluated.

export const PATH = String.raw`[\w$]+(?:\??\.#?[\w$]+)*`;
/** How far a place can be from the start of its expression. */
const REACH = 2000;
const STANDARD = [Array.prototype, String.prototype, Number.prototype, Map.prototype, Object, Math, JSON];

/** A plain path that is a whole expression. */
export const expressionAt = (after) => new RegExp(`^${PATH}(?=\\s*[,)\\]])`).exec(after)?.[0];

/** The index of the bracket that is open at `end`, or -1. */
function openBracket(text, end) {
  for (let [at, depth] = [end - 1, 0]; at >= 0; at--) {
    if (")]}".includes(text[at])) depth++;
    else if ("([{".includes(text[at]) && depth-- === 0) return at;
  }
  return -1;
}

/** The expression that `text` ends with, as V8 shows it. */
function trailing(text) {
  let [shown, rest] = ["", text];
  for (;;) {
    if (/[)\]]/.test(rest.at(-1))) {
      const at = openBracket(rest, rest.length - 1);
      if (at < 0) return undefined;
      shown = (rest[at] === "(" ? "(...)" : rest.slice(at).replace(/^\[["'](\w+)["']\]$/, ".$1")) + shown;
      rest = rest.slice(0, at);
      continue;
    }
    const [whole, dot, name] = /(\??\.)?\s*(#?[\w$]+|"[^"]*"|'[^']*')?$/.exec(rest.slice(-80));
    if (!name) return undefined;
    shown = (dot ?? "") + name.replace(/^'(.*)'$/, '"$1"') + shown;
    rest = rest.slice(0, rest.length - whole.length).trimEnd();
    if (!dot || rest.endsWith(".."))
      return { text: shown.replace(/^\./, ""), isNew: /\bnew$/.test(rest) && !shown.includes("(") };
  }
}

/** The call whose arguments hold the end of `text`. */
function enclosing(text) {
  for (let at = openBracket(text, text.length); at >= 0; at = openBracket(text, at)) {
    const callee = text[at] === "(" && trailing(text.slice(0, at));
    if (callee) return /^(if|for|while|switch|return|await)$/.test(callee.text) ? undefined : callee;
  }
}

export function calleeAt(whole, after) {
  const before = whole.slice(-REACH);
  const rest = new RegExp(`^${PATH}(?:\\[[^\\]\\n]*\\])*(?=\\()`).exec(after)?.[0];
  const [inner, outer] = [rest && trailing(before + rest), enclosing(before)];
  if (!inner || !outer) return inner || outer;
  // Either could have failed. A standard method is the less likely.
  const isStandard = ({ text }) =>
    text.startsWith("console.") || [globalThis, ...STANDARD].some((owner) => text.split(".").at(-1) in owner);
  return isStandard(inner) && !isStandard(outer) ? outer : inner;
}
