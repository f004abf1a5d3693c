// A session's timeline, a page at a time.

import { get, pause, turns } from "./api.js";
import { add, button, el, fill, problem, quoted } from "./dom.js";
import { figure, record } from "./record.js";
import { searchBox } from "./search.js";
import { size } from "./words.js";

/**
 * @typedef {object} Row
 * @property {number} at
 * @property {number} ns
 * @property {number?} process
 * @property {string} verb
 * @property {string} subject
 * @property {string} detail
 * @property {number?} bytes
 * @property {number} repeats
 * @property {boolean} alarming
 * @property {boolean} figure
 * @property {{ title: string, text: string, len: number }?} quote
 */

const VIEWS = {
  activity: "Activity",
  commands: "Commands",
  requests: "Requests",
  denials: "Denials",
  figures: "Figures",
  files: "Files",
  all: "Every call",
};
const PAGE_ROWS = 200;
/** How much of the log's end "Last" shows. */
const TAIL_BYTES = 32 << 10;

/**
 * @param {HTMLElement} root
 * @param {string} id
 * @param {() => boolean} isRunning
 * @param {AbortSignal} screen
 */
export async function showTimeline(root, id, isRunning, screen) {
  const query = { view: "activity", find: "" };
  /** Where in the log each page that was visited starts. The last is the one that is shown. */
  let starts = [0];
  let stretch = { rows: /** @type {Row[]} */ ([]), next: 0, more: false, size: 0 };
  const nextTurn = turns(screen);
  const [list, status] = [el("div", "card"), el("span", { class: "dim small", role: "status" })];
  const first = button("First", () => go([0]));
  const previous = button("Previous", () => go(starts.slice(0, -1)), { "data-key": "p" });
  const next = button("Next", () => go([...starts, stretch.next]), { "data-key": "n" });
  const last = button("Last", async () => {
    await go([...starts, Math.max(stretch.next, stretch.size - TAIL_BYTES)], stretch.size);
    list.lastElementChild?.scrollIntoView();
  });
  const views = Object.entries(VIEWS).map(([view, label]) =>
    button(label, () => choose({ view }), { class: "chip", value: view }),
  );
  const box = searchBox("Find in the records", (find) => choose({ find }));
  const pager = el("div", "pager", status, first, previous, next, last);
  add(root, el("div", "toolbar sticky", ...views, box), list, pager);

  /** @param {Partial<typeof query>} choice */
  function choose(choice) {
    Object.assign(query, choice);
    for (const chip of views) chip.ariaPressed = String(chip.value === query.view);
    return go([0]);
  }

  /**
   * @param {number[]} pages
   * @param {number} until The page goes on at least to this byte, however many rows that takes.
   */
  async function go(pages, until = 0) {
    starts = pages;
    const [signal, start] = [nextTurn(), pages.at(-1) ?? 0];
    fill(list);
    first.disabled = previous.disabled = pages.length === 1;
    next.disabled = last.disabled = true;
    try {
      for (let at = start; ; at = stretch.next) {
        // Asked first, so that one more stretch is read after the session has ended.
        const wasRunning = isRunning();
        stretch = await get(`sessions/${id}/timeline`, { ...query, at }, signal);
        add(list, ...stretch.rows.map((row) => event(id, row)));
        const [from, to] = [start, stretch.next].map((byte) =>
          Math.floor((100 * byte) / (stretch.size || 1)),
        );
        fill(status, from === 0 && !stretch.more ? "The whole log" : `${from}% to ${to}% of the log`);
        const isOver = !stretch.more && !wasRunning;
        pager.hidden = !stretch.more && pages.length === 1 && list.childElementCount < PAGE_ROWS;
        if (isOver || (list.childElementCount >= PAGE_ROWS && stretch.next >= until)) {
          next.disabled = last.disabled = isOver;
          break;
        }
        if (!stretch.more) await pause(500);
      }
      if (list.childElementCount === 0) add(list, el("p", "empty", "There is nothing of that kind here."));
    } catch (error) {
      if (!signal.aborted) add(list, problem(error));
    }
  }
  await choose({});
}

/**
 * @param {string} id
 * @param {Row} row
 */
function event(id, { at, ns, process, verb, subject, detail, bytes, repeats, alarming, quote, ...row }) {
  const extent = [bytes !== null && size(bytes), repeats > 1 && `${repeats.toLocaleString()} times`];
  const what = el(
    "div",
    "what",
    el("div", "code", process && el("span", "dim", `[${process}] `), subject, el("span", "dim", detail)),
    quote && el("div", "dim small", caption(quote)),
    quote?.text && quoted(quote.text),
    row.figure && figure(id, at),
  );
  const kind = alarming ? "alarming" : ["$", "run", "step"].includes(verb) ? "command" : "";
  const details = el(
    "details",
    { class: `event ${kind}`, "data-row": true, "data-verb": verb },
    el(
      "summary",
      {},
      el("span", "time code dim", `${(ns / 1e9).toFixed(3)}s`),
      el("span", "verb", verb),
      what,
      el("span", "dim small", extent.filter(Boolean).join(", ")),
    ),
  );
  details.addEventListener("toggle", () => add(details, record(id, at)), { once: true });
  return details;
}

/** @param {NonNullable<Row["quote"]>} quote */
function caption({ title, text, len }) {
  const said = title === "sent" ? `the request sent ${size(len)}` : title;
  if (new TextEncoder().encode(text).length >= len) return said;
  return [said, text ? "only the start is here" : "it is not text"].filter(Boolean).join("; ");
}
