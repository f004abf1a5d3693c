// One file's diff, with line numbers, a piece at a time.

import { add, button, el, fill, problem } from "./dom.js";
import { count } from "./words.js";

/** The lines of git's heading that say no more than the file's own heading does. */
const REDUNDANT =
  /^(diff --git |--- |\+\+\+ |index |rename |GIT binary patch|(new|deleted) file mode 100644)/;
/** @type {Record<string, string>} */
const MODES = { 100644: "a plain file", 100755: "executable", 120000: "a symbolic link" };

/**
 * @param {(at: number) => Promise<{ text: string, next: number? }>} read
 * @param {{ lines: number, change: unknown }} file
 * @param {() => void} onWhole Called once all of it is on the page.
 */
export function diffView(read, file, onWhole) {
  const [lines, failure] = [el("div", "diff code"), el("div")];
  const more = button("", load, { class: "more", hidden: true });
  let [at, shown, oldLine, newLine, inHunk] = [0, 0, 0, 0, false];
  /** The text of a line that the last piece has left unfinished. @type {HTMLElement?} */
  let unfinished = null;

  /** @param {string} line */
  function show(line) {
    const [sign = "", hunk] = [line[0], /^@@ -(\d+)\S* \+(\d+)/.exec(line)];
    inHunk = hunk !== null || (inHunk && /^[-+ \\]/.test(line));
    if (hunk) [oldLine, newLine] = [Number(hunk[1]), Number(hunk[2])];
    if (!inHunk && file.change && REDUNDANT.test(line)) return el("span");
    if (!inHunk || hunk || sign === "\\") {
      const mode = MODES[/^[a-z ]+ mode (\d+)$/.exec(line)?.[1] ?? ""];
      const text = el("span", "text", line, mode && ` (${mode})`);
      add(lines, el("div", inHunk ? "hunk" : "note", text));
      return text;
    }
    const text = el("span", "text", line.slice(1));
    const numbers = [sign !== "+" && oldLine++, sign !== "-" && newLine++].map((n) => el("span", "n", n));
    const kind = sign === "+" ? "added" : sign === "-" ? "removed" : "same";
    add(lines, el("div", kind, ...numbers, el("span", "sign", sign), text));
    return text;
  }

  async function load() {
    more.disabled = true;
    try {
      const { text, next } = await read(at);
      const isWhole = text.endsWith("\n");
      for (const line of text ? text.slice(0, isWhole ? -1 : undefined).split("\n") : []) {
        if (unfinished) add(unfinished, line);
        const element = unfinished ?? show(line);
        unfinished = isWhole ? null : element;
        shown += Number(isWhole);
      }
      fill(failure);
      fill(more, `Show more: ${count(file.lines - shown, "line")} NOT SHOWN`);
      more.hidden = next === null;
      if (next === null) onWhole();
      else at = next;
    } catch (error) {
      fill(failure, problem(error));
    }
    more.disabled = false;
  }
  return { element: el("div", {}, lines, failure, more), load };
}
