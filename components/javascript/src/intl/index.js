// `Intl`, from FormatJS. A locale or a time zone is unpacked on first use, and one that is missing is an error:
// left to itself, FormatJS would quietly give English.

import "@formatjs/intl-getcanonicallocales/polyfill-force.js";
import "@formatjs/intl-locale/polyfill-force.js";
import "@formatjs/intl-pluralrules/polyfill-force.js";
import "@formatjs/intl-numberformat/polyfill-force.js";
import "@formatjs/intl-listformat/polyfill-force.js";
import "@formatjs/intl-relativetimeformat/polyfill-force.js";
import "@formatjs/intl-datetimeformat/polyfill-force.js";
import "@formatjs/intl-segmenter/polyfill-force.js";
import data from "built:intl";
import { refusing } from "../errors.js";
import { shielded } from "../interrupt.js";
import { evaluate } from "../native.js";
import { Collator, localeCompare } from "./collator.js";
import { loadDatePatterns } from "./date-patterns.js";
import { localZone, prepareZone } from "./zones.js";

const KINDS = {
  PluralRules: [],
  NumberFormat: ["PluralRules"],
  ListFormat: [],
  RelativeTimeFormat: ["NumberFormat"],
  DateTimeFormat: ["NumberFormat"],
};
/** Regions whose conventions are those of their language's own data. */
const HOME_REGIONS = ["en-US", "de-DE", "fr-FR", "es-ES", "it-IT", "pt-BR", "sv-SE", "ja-JP", "zh-CN"];
const LOCALES = Object.keys(data.locales.numberformat);
/** All of their date patterns are parsed in the snapshot. */
const WARM_LOCALES = ["en", "en-GB"];

const loaded = new Set();
const { DateTimeFormat } = Intl;

/** The first of `locales` that the sandbox has, with its data loaded for `kind`. */
function prepare(kind, locales = "en-US", options) {
  for (const locale of [locales].flat().length
    ? Intl.getCanonicalLocales([locales].flat().map((tag) => (tag === "default" ? "en-US" : String(tag))))
    : ["en-US"]) {
    const base = locale.split("-u-")[0];
    const name = HOME_REGIONS.includes(base) ? base.split("-")[0] : base;
    if (!LOCALES.includes(name)) continue;
    KINDS[kind].forEach((needed) => prepare(needed, locale));
    const script = data.locales[kind.toLowerCase()][name];
    if (kind === "DateTimeFormat" && !WARM_LOCALES.includes(name))
      loadDatePatterns(DateTimeFormat, name, script, options);
    else if (!loaded.has(kind + name)) evaluate(script, "wasmhost:locale");
    loaded.add(kind + name);
    return locale;
  }
  throw new RangeError(
    `the sandbox has no data for the locale ${locales}; use one of ${[...HOME_REGIONS, ...LOCALES.filter((name) => name.includes("-"))].join(", ")}, or format it yourself`,
  );
}

for (const kind of Object.keys(KINDS)) {
  const create = (target, [locales, options], newTarget) => {
    if (kind === "DateTimeFormat") {
      if (options?.timeZone === undefined) options = { __proto__: Object(options), timeZone: localZone() };
      shielded(() => prepareZone(options.timeZone));
    }
    return Reflect.construct(target, [shielded(() => prepare(kind, locales, options)), options], newTarget);
  };
  Intl[kind] = new Proxy(Intl[kind], {
    construct: create,
    apply: (target, _, args) => create(target, args, target),
  });
  prepare(kind);
}
Object.assign(
  Intl,
  { Collator },
  refusing("DisplayNames DurationFormat", "the sandbox lacks this part of Intl; use a table of your own"),
);

const formatters = new Map();

/** Making a formatter takes far longer than using it. */
export function formatter(kind, locales, options) {
  const key = JSON.stringify([kind, locales, options]);
  if (!formatters.has(key)) formatters.set(key, new Intl[kind](locales, options));
  return formatters.get(key);
}

function formatNumber(locales, options) {
  return formatter("NumberFormat", locales, options).format(this.valueOf());
}

/** `parts` are those that the method shows, unless the options choose among them. */
function formatDate(...parts) {
  return function (locales, options) {
    const isChosen = parts.flatMap(({ choices }) => choices).some((name) => options?.[name] !== undefined);
    const defaults = isChosen ? [] : parts.flatMap(({ usual }) => usual.map((name) => [name, "numeric"]));
    const { timeZone = localZone() } = options ?? {};
    return Number.isNaN(this.getTime())
      ? "Invalid Date"
      : formatter("DateTimeFormat", locales, {
          ...options,
          ...Object.fromEntries(defaults),
          timeZone,
        }).format(this);
  };
}

const part = (usual, others) => ({ usual, choices: [...usual, ...others] });
const DATE = part(["year", "month", "day"], ["weekday", "dateStyle"]);
const TIME = part(["hour", "minute", "second"], ["dayPeriod", "fractionalSecondDigits", "timeStyle"]);

const define = (owner, name, value) =>
  Object.defineProperty(owner.prototype, name, { value, writable: true, configurable: true });
define(Number, "toLocaleString", formatNumber);
define(BigInt, "toLocaleString", formatNumber);
define(String, "localeCompare", localeCompare);
define(Date, "toLocaleString", formatDate(DATE, TIME));
define(Date, "toLocaleDateString", formatDate(DATE));
define(Date, "toLocaleTimeString", formatDate(TIME));

for (const locale of WARM_LOCALES) new Date(0).toLocaleString(locale);
