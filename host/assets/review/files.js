// The files of a diff, a page at a time, beside a list of their names.

import { get } from "./api.js";
import { diffView } from "./diff.js";
import { add, badge, button, el, fill } from "./dom.js";

/** @typedef {{ path: string, kind: string, type?: string, renamed_from?: string }} Change */
/** @typedef {{ change: Change?, added: number, removed: number, lines: number, is_partial: boolean }} FileDiff */
/**
 * @typedef {object} Patch
 * @property {string} session
 * @property {string} digest
 * @property {string} heading
 * @property {FileDiff[]} files
 * @property {boolean} held
 * @property {boolean} running
 * @property {string?} refusal
 */
/**
 * What the reader has done, by each file's place in the patch.
 * @typedef {object} Reading
 * @property {Set<number>?} chosen Null where nothing can be chosen.
 * @property {Set<number>} displayed
 * @property {() => void} onChoice
 */

const PAGE_FILES = 50;
/** @type {Record<string, "good" | "bad" | "warn" | "info">} */
const TONES = { added: "good", deleted: "bad", modified: "warn", renamed: "info" };

/** @param {Change} change */
export const kindOf = (change) => (change.renamed_from ? "renamed" : change.kind);

/** @param {Change?} change */
export function nameOf(change) {
  if (!change) return "All changes";
  const suffix = change.type === "directory" ? "/" : "";
  return `${change.renamed_from ? `${change.renamed_from} → ` : ""}${change.path}${suffix}`;
}

/** @param {{ added: number, removed: number }} lines */
export const tally = ({ added, removed }) =>
  el(
    "span",
    "tally code",
    el("span", "plus", `+${added.toLocaleString()}`),
    el("span", "minus", `−${removed.toLocaleString()}`),
  );

/**
 * @param {HTMLElement} root
 * @param {Patch} patch
 * @param {number[]} places Those of the files to show.
 * @param {Reading} reading
 */
export function showFiles(root, patch, places, reading, start = 0) {
  const end = Math.min(start + PAGE_FILES, places.length);
  const [names, cards] = [el("nav", { class: "names card", "aria-label": "Files" }), el("div", "files")];
  for (const place of places.slice(start, end)) {
    const file = /** @type {FileDiff} */ (patch.files[place]);
    const card = fileCard(patch, file, place, reading);
    const name = button("", () => jumpTo(card), { title: nameOf(file.change) });
    const [, directory, base] = /^(.*\/)?(.*)$/s.exec(file.change?.path ?? nameOf(null)) ?? [];
    const kind = file.change ? kindOf(file.change) : "modified";
    const letter = el("span", `letter code ${TONES[kind]}`, kind[0]?.toUpperCase());
    add(name, letter, el("span", "guest", base), el("span", "guest dim small", directory));
    name.tabIndex = -1;
    add(names, name);
    add(cards, card);
  }
  /** @type {(label: string, key: string, to: number) => HTMLElement} */
  const turn = (label, key, to) => {
    const go = () => {
      showFiles(root, patch, places, reading, to);
      scrollTo(0, 0);
    };
    return button(label, go, { "data-key": key, disabled: to < 0 || to >= places.length });
  };
  const range = `Files ${start + 1} to ${end} of ${places.length.toLocaleString()}`;
  const turns = [turn("Previous", "p", start - PAGE_FILES), turn("Next", "n", end)];
  fill(
    root,
    places.length > 0 ? el("div", "split", names, cards) : el("p", "empty", "No path matches."),
    places.length > PAGE_FILES && el("div", "pager", el("span", "dim small", range), ...turns),
  );
}

/** @param {HTMLElement} card */
function jumpTo(card) {
  card.querySelector("summary")?.focus({ preventScroll: true });
  card.scrollIntoView();
}

/**
 * @param {Patch} patch
 * @param {FileDiff} file
 * @param {number} place
 * @param {Reading} reading
 */
function fileCard({ session, digest }, file, place, { chosen, displayed, onChoice }) {
  const { change } = file;
  const box = el("input", { type: "checkbox", "aria-label": `Choose ${nameOf(change)}`, "data-key": "x" });
  box.checked = chosen?.has(place) ?? false;
  box.addEventListener("change", () => {
    if (box.checked) chosen?.add(place);
    else chosen?.delete(place);
    onChoice();
  });
  const read = (/** @type {number} */ at) => get(`sessions/${session}/diff`, { digest, file: place, at });
  const view = diffView(read, file, () => file.is_partial || displayed.add(place));
  const heading = el(
    "summary",
    {},
    chosen && box,
    el("span", "path code", nameOf(change)),
    change && badge(kindOf(change), TONES[kindOf(change)]),
    tally(file),
  );
  const card = el("details", { class: "file card", open: true, "data-row": true }, heading, view.element);
  // It takes about the room that it will need, so that only the files near the screen are loaded.
  view.element.style.minHeight = `${Math.min(Math.max(file.lines - 4, 0), 500) * 20}px`;
  const nearing = new IntersectionObserver(
    async (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      nearing.disconnect();
      await view.load();
      view.element.style.minHeight = "";
    },
    { rootMargin: "800px" },
  );
  nearing.observe(card);
  return card;
}
