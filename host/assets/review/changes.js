// A session's changes: choosing among them, and applying or discarding them.

import { get, post } from "./api.js";
import { confirmed } from "./confirm.js";
import { add, button, el, fill, problem, quoted } from "./dom.js";
import { kindOf, nameOf, showFiles, tally } from "./files.js";
import { searchBox } from "./search.js";
import { count } from "./words.js";

/** @typedef {import("./files.js").Patch} Patch */

/**
 * @param {HTMLElement} root
 * @param {string} id
 * @param {() => Promise<void>} onSettled
 * @param {string} done What has just been done.
 */
export async function showChanges(root, id, onSettled, done = "") {
  /** @type {Patch} */
  const patch = await get(`sessions/${id}/changes`);
  const { files, held, refusal } = patch;
  const messages = el("div", {}, done && el("p", { class: "notice good", role: "status" }, done));
  if (files.length === 0) return fill(root, messages, el("p", "empty", "This session has changed nothing."));

  const canChoose = held && !refusal && files.every((file) => file.change);
  /** @type {[Set<number>, Set<number>]} */
  const [chosen, displayed] = [new Set(), new Set()];
  let places = [...files.keys()];
  const list = el("div");
  const showList = () =>
    showFiles(list, patch, places, { chosen: canChoose ? chosen : null, displayed, onChoice });
  const filter = searchBox("Filter by path", (text) => {
    const matches = files.map(({ change }) => nameOf(change).toLowerCase().includes(text.toLowerCase()));
    places = [...files.keys()].filter((place) => matches[place]);
    onChoice();
    showList();
  });
  const every = el("input", { type: "checkbox" });
  every.addEventListener("change", () => {
    for (const place of places) chosen[every.checked ? "add" : "delete"](place);
    onChoice();
    showList();
  });
  const applying = () => settle(() => apply(patch, chosen, displayed));
  const applyButton = button("", applying, { class: "primary", "data-key": "a" });
  const discarding = () => settle(() => discard(patch));
  const discardButton = button("Discard all", discarding, { class: "danger", "data-key": "d" });

  function onChoice() {
    every.checked = places.length > 0 && places.every((place) => chosen.has(place));
    every.indeterminate = !every.checked && chosen.size > 0;
    fill(applyButton, chosen.size > 0 ? `Apply ${chosen.size.toLocaleString()} chosen` : "Apply all");
  }

  /** @param {() => Promise<string | undefined>} act */
  async function settle(act) {
    applyButton.disabled = discardButton.disabled = true;
    try {
      const done = await act();
      if (done) await Promise.all([showChanges(root, id, onSettled, done), onSettled()]);
      if (done) scrollTo(0, 0);
    } catch (error) {
      fill(messages, problem(error));
      scrollTo(0, 0);
    }
    applyButton.disabled = discardButton.disabled = false;
  }

  const state = patch.running
    ? "The session is still running. These are its changes so far."
    : "These changes are not held, so there is nothing to decide.";
  add(messages, refusal && problem(`These changes can never be applied: ${refusal}`));
  add(messages, !held && !done && el("p", "notice", state));
  const sum = (/** @type {"added" | "removed"} */ side) => files.reduce((n, file) => n + file[side], 0);
  const toolbar = el(
    "div",
    "toolbar sticky",
    files[0]?.change && el("strong", {}, count(files.length, "file")),
    tally({ added: sum("added"), removed: sum("removed") }),
    filter,
    canChoose && el("label", {}, every, "Choose all that match"),
    held && discardButton,
    held && !refusal && applyButton,
  );
  const base = patch.heading.replace(/^# .*?, relative to /, "On this machine, they are under ");
  fill(root, messages, toolbar, el("p", "guest dim small base", base), list);
  onChoice();
  showList();
}

/**
 * The server applies nothing unless the changes still have this digest.
 * @param {Patch} patch
 * @param {Set<number>} chosen
 * @param {Set<number>} displayed
 */
async function apply({ session, digest, files }, chosen, displayed) {
  const choice = { digest, files: chosen.size > 0 ? [...chosen] : null };
  /** @type {import("./files.js").Change[]} */
  const taken = await post(`sessions/${session}/preview`, choice);
  const moved = new Set(taken.map((change) => change.renamed_from));
  const listed = taken.filter((change) => change.kind !== "deleted" || !moved.has(change.path));
  const paths = new Set(taken.map((change) => change.path));
  const unseen = files.filter(
    ({ change }, place) => !displayed.has(place) && (!change || paths.has(change.path)),
  );
  const extra = choice.files ? listed.length - chosen.size : 0;
  // In JSON's quotes if need be, so that a line break in a name cannot make a line of its own.
  const line = (/** @type {string} */ name) => (name.includes("\n") ? JSON.stringify(name) : name);
  const isAgreed = await confirmed(
    `Apply ${count(listed.length, "change")}?`,
    ["Apply", "primary"],
    extra > 0 && el("p", "notice warn", `That is ${extra} more than you chose, because some go together.`),
    unseen.length > 0 && el("p", "notice warn", `You have not seen all of ${count(unseen.length, "file")}.`),
    quoted(listed.map((change) => `${kindOf(change).padEnd(9)}${line(nameOf(change))}`).join("\n")),
  );
  if (!isAgreed) return;
  await post(`sessions/${session}/apply`, choice);
  return `Applied ${count(listed.length, "change")}.`;
}

/** @param {Patch} patch */
async function discard({ session, digest }) {
  const why = el("p", {}, "They can then never be applied. Their diff stays in the log.");
  if (!(await confirmed("Discard all held changes?", ["Discard", "danger"], why))) return;
  await post(`sessions/${session}/discard`, { digest });
  return "Discarded the held changes.";
}
