// `Date` in the local time zone.

import { formatter } from "./index.js";
import { localZone } from "./zones.js";

const DAY_SECONDS = 86400;
const MAX_SECONDS = 8.64e12;
const queryZone =
  Intl.DateTimeFormat.prototype.formatToParts[
    Symbol.for("@formatjs/intl-datetimeformat/queryTemporalTimeZone")
  ];

let latest;
/** How many of the engine's next questions are about an instant. Any after those are about a clock's reading. */
let instantsToCome = Infinity;

/** Seconds east of UTC, at `seconds` since 1970. */
function offsetAt(seconds, zone) {
  const [, sign, hours, minutes] = /^([+-])(\d\d):?(\d\d)?$/.exec(zone) ?? [];
  if (sign) return Number(`${sign}1`) * (hours * 3600 + (minutes ?? 0) * 60);
  if (latest?.zone !== zone)
    latest = { zone, format: formatter("DateTimeFormat", "en-US", { timeZone: zone }) };
  const instant = BigInt(Math.max(-MAX_SECONDS, Math.min(seconds, MAX_SECONDS))) * 1_000_000_000n;
  return Number(queryZone.call(latest.format, instant) ?? 0) / 1e9;
}

export function offsetForEngine(seconds) {
  const zone = localZone();
  const find = instantsToCome-- > 0 ? offsetAt : offsetOfReading;
  // The glue takes only an integer.
  return zone === "UTC" ? 0 : find(seconds, zone) | 0;
}

/** A reading that the clocks skip, or show twice, has the offset from before their change. */
function offsetOfReading(seconds, zone) {
  const [before, after] = [-DAY_SECONDS, DAY_SECONDS].map((shift) => offsetAt(seconds + shift, zone));
  const holds = (offset) => offsetAt(seconds - offset, zone) === offset;
  return before === after || holds(before) || !holds(after) ? before : after;
}

/** The engine asks about a reading as if it were an instant, which is wrong for hours around each change. */
function withReading(instantsFirst, call, ...args) {
  const outer = instantsToCome;
  instantsToCome = instantsFirst;
  try {
    return call(...args);
  } finally {
    instantsToCome = outer;
  }
}

function zoneName(date) {
  const timeZone = localZone();
  if (timeZone === "UTC") return "Coordinated Universal Time";
  const parts = formatter("DateTimeFormat", "en-US", { timeZone, timeZoneName: "long" }).formatToParts(date);
  return parts.find(({ type }) => type === "timeZoneName").value;
}

const define = (owner, name, value) =>
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });

for (const method of ["toString", "toTimeString"]) {
  const original = Date.prototype[method];
  define(Date.prototype, method, function () {
    return original.call(this).replace(/GMT[+-]\d{4}$/, (offset) => `${offset} (${zoneName(this)})`);
  });
}

const { getTime } = Date.prototype;
for (const part of "FullYear Year Month Date Hours Minutes Seconds Milliseconds".split(" ")) {
  const apply = (set, date, args) =>
    withReading(Number.isNaN(getTime.call(date)) ? 0 : 1, Reflect.apply, set, date, args);
  define(Date.prototype, `set${part}`, new Proxy(Date.prototype[`set${part}`], { apply }));
}
define(Date, "parse", new Proxy(Date.parse, { apply: (...call) => withReading(0, Reflect.apply, ...call) }));
define(
  globalThis,
  "Date",
  new Proxy(Date, { construct: (...call) => withReading(0, Reflect.construct, ...call) }),
);
define(Date.prototype, "constructor", Date);
