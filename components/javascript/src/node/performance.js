// `performance`. The engine's own counts from the making of the snapshot.

import { now } from "../native.js";

let entries = [];

function timeOf(mark, otherwise) {
  if (typeof mark !== "string") return mark ?? otherwise;
  const entry = entries.findLast(({ name }) => name === mark);
  if (!entry) throw new DOMException(`The "${mark}" performance mark has not been set`, "SyntaxError");
  return entry.startTime;
}

const add = (entry) => (entries.push(entry), entry);
const clear = (type) => (name) =>
  void (entries = entries.filter((entry) => entry.entryType !== type || (name && entry.name !== name)));

export const performance = {
  now,
  get timeOrigin() {
    return Date.now() - now();
  },
  mark: (name) => add({ name, entryType: "mark", startTime: now(), duration: 0 }),
  measure(name, start, end) {
    const startTime = timeOf(start?.start ?? start, 0);
    return add({
      name,
      entryType: "measure",
      startTime,
      duration: timeOf(start?.end ?? end, now()) - startTime,
    });
  },
  getEntries: () => [...entries],
  getEntriesByName: (name) => entries.filter((entry) => entry.name === name),
  getEntriesByType: (type) => entries.filter((entry) => entry.entryType === type),
  clearMarks: clear("mark"),
  clearMeasures: clear("measure"),
};
