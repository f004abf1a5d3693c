// Numbers, times and states, as a person reads them.

import { badge } from "./dom.js";

/**
 * @typedef {object} Summary
 * @property {string} session
 * @property {string?} time
 * @property {string?} action
 * @property {string?} parent
 * @property {string?} program
 * @property {string?} trigger
 * @property {string?} outcome
 * @property {boolean} running
 * @property {number?} exit_code
 * @property {number} denials
 * @property {number} changes
 * @property {string?} commit
 * @property {boolean} held
 */

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {string?} time */
export const when = (time) =>
  time && new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {Summary} summary */
export const title = ({ program, action, parent, session }) =>
  program ?? (parent ? `${action} of ${parent}` : (action ?? session));

/** @param {Summary} summary */
export function badges({ running, outcome, exit_code: code, denials, changes, commit, held }) {
  const ending = outcome === "exited" ? `exit ${code}` : (outcome ?? "unsealed");
  const settled = commit === "held" || commit === "conflict" ? "reviewed" : commit;
  return [
    held && badge("changes held", "warn"),
    !held && changes > 0 && badge(`${count(changes, "change")} ${settled ?? ""}`),
    denials > 0 && badge(`${denials.toLocaleString()} denied`, "bad"),
    running ? badge("running", "info") : badge(ending, ending === "exit 0" ? "good" : "bad"),
  ];
}
