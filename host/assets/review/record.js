// What lies behind a row of the timeline: its whole record, or its figure.

import { get } from "./api.js";
import { add, el, facts, problem, quoted } from "./dom.js";
import { size } from "./words.js";

const MAX_ITEMS = 200;
const MAX_COLUMNS = 50;
const MAX_TABLE_LENGTH = 100_000;

/**
 * @param {string} id
 * @param {number} at
 */
export function record(id, at) {
  const box = el("div", "record");
  get(`sessions/${id}/record`, { at }).then(
    // The row itself has those.
    (json) => add(box, value({ ...json, ns: null, process: null, kind: null })),
    (error) => add(box, problem(error)),
  );
  return box;
}

/**
 * @param {any} json
 * @returns {import("./dom.js").Child}
 */
function value(json, depth = 0) {
  if (json === null) return null;
  if (typeof json !== "object") {
    const text = String(json);
    return text.includes("\n") || text.length > 200 ? quoted(text) : el("span", "code", text);
  }
  const entries = Object.entries(json);
  if (entries.length === 0) return null;
  if (depth > 3 || entries.length > MAX_ITEMS) return quoted(JSON.stringify(json));
  if (typeof json.sha256 === "string" && typeof json.len === "number") {
    const { len, ...rest } = json;
    return value({ size: size(len), ...rest }, depth);
  }
  if (!Array.isArray(json)) return facts(entries.map(([name, it]) => [name, value(it, depth + 1)]));
  // Headers are pairs.
  const isPairs = json.every((it) => Array.isArray(it) && it.length === 2 && typeof it[0] === "string");
  if (isPairs) return facts(json.map(([name, it]) => [name, value(it, depth + 1)]));
  return el("div", {}, ...json.map((it) => el("div", {}, value(it, depth + 1))));
}

/**
 * @param {string} id
 * @param {number} at
 */
export function figure(id, at) {
  const box = el("div", "figure");
  const missing = 'It was not kept. With payloads = "full" under [audit], the log holds it.';
  get(`sessions/${id}/figure`, { at }).then(
    (output) => {
      if (!output) add(box, el("span", "dim", missing));
      else if (output.mime === "text/csv") add(box, table(output.data));
      else
        add(box, el("img", { src: `data:${output.mime};base64,${output.data}`, alt: "The guest's figure" }));
    },
    (error) => add(box, problem(error)),
  );
  return box;
}

/** @param {string} csv */
function table(csv) {
  if (csv.length > MAX_TABLE_LENGTH) return quoted(csv);
  /** @type {string[][]} */
  const rows = [[]];
  for (const [, inQuotes, bare = "", end] of csv.matchAll(/(?:"((?:[^"]|"")*)"|([^,\n]*?))(,|\r?\n|$)/gy)) {
    if (end === "" && bare === "" && inQuotes === undefined) break;
    const cells = rows.at(-1) ?? [];
    cells.push(inQuotes?.replaceAll('""', '"') ?? bare);
    if (rows.length > MAX_ITEMS || cells.length > MAX_COLUMNS) return quoted(csv);
    if (end !== ",") rows.push([]);
  }
  const shown = rows.map((cells, i) => el("tr", {}, ...cells.map((cell) => el(i ? "td" : "th", {}, cell))));
  return el("table", "code", ...shown);
}
