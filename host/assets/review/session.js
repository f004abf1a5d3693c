// One session: who it was, what it was granted and its seal, above its timeline or its changes.

import { get, pause } from "./api.js";
import { showChanges } from "./changes.js";
import { add, badge, el, facts, fill, problem } from "./dom.js";
import { showTimeline } from "./timeline.js";
import { badges, count, title, when } from "./words.js";

/**
 * @param {HTMLElement} root
 * @param {string} id
 * @param {string} tab
 * @param {AbortSignal} screen
 */
export async function showSession(root, id, tab, screen) {
  /** @type {{ summary: import("./words.js").Summary, start: any }} */
  const { summary, start } = await get(`sessions/${id}/summary`, {}, screen);
  // The changes of a sub-task, an apply or a discard are those of its parent.
  const hasChanges = !summary.parent || summary.action === "run";
  const isChanges = hasChanges && tab === "changes";
  const [state, seal, warning, body] = [el("span", "badges"), el("span", "seal"), el("div"), el("div")];
  /** @type {(label: string, path: string, key: string, isOpen: boolean) => HTMLElement} */
  const link = (label, path, key, isOpen) =>
    el("a", { href: `#/session/${id}${path}`, "data-key": key, "aria-current": isOpen && "page" }, label);
  add(
    root,
    el("div", "heading", el("h1", "guest", title(summary)), state, seal),
    facts([
      ["Session", el("span", {}, el("span", "code", id), el("span", "dim", `  ${when(summary.time) ?? ""}`))],
      ["Parent", summary.parent && el("a", { href: `#/session/${summary.parent}` }, summary.parent)],
      ["Origin", start?.origin && el("a", { href: `#/session/${start.origin}` }, start.origin)],
      ["Trigger", summary.trigger && el("span", "guest", summary.trigger)],
      ["Caller", start?.caller],
      ["User", start?.user],
      ["Granted", start?.policy && grants(start.policy)],
    ]),
    warning,
    el(
      "nav",
      { class: "tabs", "aria-label": "Session" },
      link("Timeline", "", "t", !isChanges),
      hasChanges && link("Changes", "/changes", "c", isChanges),
    ),
    body,
  );

  let isRunning = summary.running;
  async function showState() {
    const now = (await get(`sessions/${id}/summary`, {}, screen)).summary;
    isRunning = now.running;
    fill(state, ...badges(now));
  }
  async function showSeal() {
    fill(seal, badge(isRunning ? "not sealed yet" : "checking the seal…"));
    while (isRunning) await pause(1000).then(showState);
    const { state, records, why } = await get(`sessions/${id}/seal`, {}, screen);
    if (state === "verified") return fill(seal, badge(`seal verified, ${count(records, "record")}`, "good"));
    fill(seal, badge(state === "unsealed" ? "UNSEALED" : "SEAL NOT VERIFIED", "bad"));
    fill(warning, problem(why));
  }
  fill(state, ...badges(summary));
  showSeal().catch((error) => fill(warning, problem(error)));
  if (isChanges) await showChanges(body, id, showState);
  else await showTimeline(body, id, () => isRunning, screen);
}

/** @param {Record<string, any>} policy */
function grants({ dir = [], http = [], tool = [], packages }) {
  const all = [
    ...dir.map((/** @type {any} */ it) => `${it.access} ${it.path} at ${it.mount}`),
    ...http.map((/** @type {any} */ it) => `HTTP to ${it.host}`),
    ...tool.map((/** @type {any} */ it) => `the tool ${it.name}`),
    ...(packages?.on_install ? [`packages, with on_install ${packages.on_install}`] : []),
  ];
  if (all.length === 0) return "no directory, host or tool";
  return el("span", "badges", ...all.map((grant) => el("span", "grant code", grant)));
}
