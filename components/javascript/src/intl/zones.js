// Time zones, which are unpacked on first use, and the local one, which `TZ` names.

import data from "built:intl";
import { writeOutput } from "../output.js";

const { DateTimeFormat } = Intl;
const hasZone = DateTimeFormat[Symbol.for("@formatjs/intl-datetimeformat/hasTimeZone")];
/** POSIX's form of a zone that keeps one offset, such as `JST-9`. It counts westward. */
const FIXED = /^(?:[a-z]{3,}|<[\w+-]+>)([+-]?)([01]?\d|2[0-3])(?::([0-5]\d))?$/i;

let zones = [];
let local = { variable: undefined, zone: "UTC" };

export function prepareZone(name) {
  if (name === "UTC" || /^[+-]/.test(name)) return;
  const prefix = `${String(name).toLowerCase()}|`;
  const packed = data.zones.zones.find((zone) => zone.slice(0, prefix.length).toLowerCase() === prefix);
  if (zones === data.zones.zones || zones.includes(packed)) return;
  // Another name for a zone, which only FormatJS can resolve, and only if it has them all.
  zones = packed ? [...zones, packed] : data.zones.zones;
  DateTimeFormat.__addTZData({ ...data.zones, zones });
}

/** As in Node, a script can change it by setting `process.env.TZ`. */
export function localZone() {
  const variable = process.env.TZ;
  if (variable !== local.variable) local = { variable, zone: zoneNamed(variable ?? "") };
  return local.zone;
}

function zoneNamed(variable) {
  const name = variable.replace(/^:?(\/.*\/zoneinfo\/)?/, "");
  if (/^((Etc\/)?(UTC|GMT)0?)?$/.test(name)) return "UTC";
  const [, sign, hours, minutes = "00"] = FIXED.exec(name) ?? [];
  if (hours) return `${sign === "-" ? "+" : "-"}${hours.padStart(2, "0")}:${minutes}`;
  prepareZone(name);
  if (hasZone(name)) return name;
  writeOutput(
    2,
    `warning: TZ is ${variable}, which is no time zone, so local time is UTC; give a name such as Asia/Tokyo\n`,
  );
  return "UTC";
}
