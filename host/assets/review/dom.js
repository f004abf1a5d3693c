// Making elements. All text reaches the page through here, and is made inert on its way.

/** @typedef {Node | string | number | false | null | undefined} Child */

// Controls, overrides of direction and whatever takes no room. A tab is kept, for indented code.
const UNSEEN = /((?:(?!\t)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])+)/u;
/** @type {Record<string, string>} */
const NAMED = { "\n": "\\n", "\r": "\\r" };

/** @param {string} unseen */
function spell(unseen) {
  return Array.from(unseen, (c) => NAMED[c] ?? `\\u{${c.codePointAt(0)?.toString(16)}}`).join("");
}

/**
 * An escape is marked, so that it cannot be taken for the same letters typed out.
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function inert(child) {
  if (child instanceof Node) return [child];
  if (child === false || child == null) return [];
  const parts = String(child).split(UNSEEN);
  return parts.map((part, i) => {
    if (i % 2 === 0) return part;
    const isEnding = part === "\r" && parts[i + 1] === "";
    return el("mark", { class: isEnding && "ending", title: "A hidden character" }, spell(part));
  });
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function add(parent, ...children) {
  for (const node of children.flatMap(inert)) parent.append(node);
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  add(parent, ...children);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string | boolean>} attributes A string is its class.
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const all = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(all)) {
    if (typeof value === "boolean") element.toggleAttribute(name, value);
    else if (value) element.setAttribute(name, value.replace(new RegExp(UNSEEN, "gu"), spell));
  }
  add(element, ...children);
  return element;
}

/**
 * @param {string} label
 * @param {() => unknown} act
 * @param {string | Record<string, string | boolean>} attributes
 */
export function button(label, act, attributes = {}) {
  const element = el("button", attributes, label);
  element.type = "button";
  element.addEventListener("click", act);
  return element;
}

/**
 * @param {string} text
 * @param {"good" | "bad" | "warn" | "info" | ""} tone
 */
export const badge = (text, tone = "") => el("span", `badge ${tone}`, text);

/** @param {unknown} error */
export function problem(error) {
  const lines = (error instanceof Error ? error.message : String(error)).split("\n");
  return el("div", { class: "notice bad", role: "alert" }, ...lines.map((line) => el("div", {}, line)));
}

/**
 * Names with their values. One that has none is left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const rows = pairs.filter(([, value]) => value || value === 0);
  return el("dl", "facts", ...rows.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
}

const CHARACTERS_AT_ONCE = 20_000;

/**
 * Lines of a guest's text, behind a bar. Much of it comes a part at a time.
 * @param {string} text
 */
export function quoted(text) {
  const lines = el("div", "quoted code");
  let shown = 0;
  const more = button("", showMore, "more");
  function showMore() {
    const limit = shown + CHARACTERS_AT_ONCE;
    const lineEnd = text.lastIndexOf("\n", limit) + 1;
    const end = limit < text.length && lineEnd > shown ? lineEnd : limit;
    const part = text.slice(shown, end).replace(/\n$/, "");
    add(lines, ...part.split("\n").map((line) => el("div", {}, line)));
    shown = end;
    more.hidden = shown >= text.length;
    fill(more, `${(text.length - shown).toLocaleString()} more characters are NOT SHOWN. Show more`);
  }
  showMore();
  return el("div", {}, lines, more);
}

/** @param {string} selector One of the fixed parts of index.html. */
export function part(selector) {
  const found = document.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}
