// A locale has some 1,800 date patterns, and FormatJS parses all that it is given, at a millisecond each.
// Most join a date to a time. Those are left out until a formatter asks for the fields that they hold.

import { evaluate } from "../native.js";

const DATE = ["year", "month", "day", "weekday", "era"];
const TIME = ["hour", "minute", "second", "dayPeriod", "fractionalSecondDigits", "timeZoneName"];
/** By option, its letters in a pattern's key. */
const RARE = { era: /G/, timeZoneName: /[zvO]/, weekday: /[Ec]/, dayPeriod: /B/ };

/** By locale: its data, and what formatters have asked for. */
const locales = new Map();

export function loadDatePatterns(DateTimeFormat, name, script, options) {
  const isNew = !locales.has(name);
  if (isNew) {
    const __addLocaleData = (entry) => locales.set(name, { entry, wanted: new Set() });
    evaluate(`(Intl) => {${script}\n}`, "wasmhost:locale")({ DateTimeFormat: { __addLocaleData } });
  }
  const { entry, wanted } = locales.get(name);
  const [has, before] = [(option) => options?.[option] !== undefined, wanted.size];
  // With a zone alone, a formatter shows the date too.
  if ((DATE.some(has) && TIME.some(has)) || has("timeZoneName"))
    for (const option of ["joined", ...Object.keys(RARE).filter(has)]) wanted.add(option);
  if (!isNew && wanted.size === before) return;

  const unwanted = Object.keys(RARE).flatMap((option) => (wanted.has(option) ? [] : [RARE[option]]));
  const isKept = ([key]) =>
    !key.includes(", ") ||
    (wanted.has("joined") && !unwanted.some((letters) => letters.test(key.replace(/'.*?'/g, ""))));
  const formats = Object.entries(entry.data.formats).map(([calendar, patterns]) => [
    calendar,
    Object.fromEntries(Object.entries(patterns).filter(isKept)),
  ]);
  DateTimeFormat.__addLocaleData({ ...entry, data: { ...entry.data, formats: Object.fromEntries(formats) } });
}
