// The list of sessions, and its search.

import { get, turns } from "./api.js";
import { add, button, el, fill, problem } from "./dom.js";
import { searchBox } from "./search.js";
import { badges, title, when } from "./words.js";

/** @typedef {import("./words.js").Summary & { matches?: string[] }} Found */

const AT_ONCE = 100;
const FILTERS = ["host:", "read:", "wrote:", "trigger:", "since:1d", "is:denied"];

/**
 * @param {HTMLElement} root
 * @param {string} typed
 * @param {AbortSignal} screen
 */
export async function showSessions(root, typed, screen) {
  const [results, nextTurn] = [el("div"), turns(screen)];
  const box = searchBox("Search by id, program, trigger or caller", search);
  box.value = typed;
  /** @param {string} filter */
  const addFilter = (filter) => {
    box.value = `${box.value} ${filter}`.trim();
    box.focus();
    return search(box.value);
  };
  const filters = FILTERS.map((filter) => button(filter, () => addFilter(filter), "chip code"));
  add(root, el("h1", {}, "Sessions"), el("div", "toolbar", box, ...filters), results);

  /** @param {string} text */
  async function search(text, limit = AT_ONCE) {
    history.replaceState(null, "", text ? `#/?${new URLSearchParams({ q: text })}` : "#/");
    const signal = nextTurn();
    try {
      /** @type {[Found[], Found[]]} */
      const [found, held] = await Promise.all([
        get("sessions", { ...parse(text), limit }, signal),
        text ? [] : get("held", {}, signal),
      ]);
      const others = text ? found : found.filter(({ held }) => !held);
      const none = text ? "No session matches." : "There are no sessions yet. Run one with wasmhost exec.";
      fill(
        results,
        group("Waiting for review", held.reverse()),
        group(text ? "Found" : "Recent", others),
        found.length === 0 && el("p", "empty", none),
        found.length === limit && button("Show older", () => search(text, limit + AT_ONCE), "more"),
      );
    } catch (error) {
      if (!signal.aborted) fill(results, problem(error));
    }
  }
  await search(typed);
}

/**
 * Takes out each filter, such as `host:example.com` or `read:"/work/a b"`. The rest is the text.
 * @param {string} typed
 */
function parse(typed) {
  /** @type {Record<string, string>} */
  const query = {};
  const filter = /(?:^|\s)(?:(host|read|wrote|trigger|since):(?:"([^"]*)"|(\S*))|is:(denied)\b)/g;
  const text = typed.replace(filter, (_, name, inQuotes, bare, flag) => {
    query[name ?? flag] = inQuotes ?? bare ?? "true";
    return "";
  });
  return { ...query, text: text.trim() };
}

/**
 * @param {string} heading
 * @param {Found[]} found
 */
function group(heading, found) {
  const list = el("div", "card");
  for (const one of found) list.append(row(one));
  return found.length > 0 && el("section", { "aria-label": heading }, el("h2", {}, heading), list);
}

/** @param {Found} found */
function row({ matches = [], ...summary }) {
  const href = `#/session/${summary.session}${summary.held ? "/changes" : ""}`;
  return el(
    "a",
    { class: "session", href, "data-row": true },
    el("div", "line", el("strong", "guest", title(summary)), el("span", "guest dim", summary.trigger)),
    el("div", "badges", ...badges(summary)),
    el("div", "line dim small", el("span", "code", summary.session), el("span", {}, when(summary.time))),
    ...matches.slice(0, 5).map((match) => el("div", "match code", match)),
  );
}
