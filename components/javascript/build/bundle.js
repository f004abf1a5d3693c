// Joins the runtime and its packages into one script.

import { readFileSync } from "node:fs";
import { STATUS_CODES } from "node:http";
import { resolve } from "node:path";
import { build } from "esbuild";

/** Each costs every session's snapshot up to a megabyte, which is touched only if it is used. */
const LOCALES = ["en", "en-GB", "en-IN", "en-CA", "en-AU", "de", "fr", "es", "it", "pt", "sv", "ja", "zh"];
const WITH_LOCALE_DATA = [
  "pluralrules",
  "numberformat",
  "listformat",
  "relativetimeformat",
  "datetimeformat",
];

export async function bundle() {
  const { outputFiles } = await build({
    entryPoints: ["src/main.js"],
    bundle: true,
    write: false,
    format: "iife",
    legalComments: "none",
    logLevel: "error",
    define: { global: "globalThis", "process.env.NODE_DEBUG": "false" },
    plugins: [{ name: "runtime", setup }],
  });
  return outputFiles[0].text;
}

function setup(builder) {
  // Packages get the runtime's own versions of these.
  builder.onResolve({ filter: /^(process|util|abort-controller)\/?$/ }, ({ path }) => ({
    path: resolve(`src/for-packages/${path.replace("/", "")}.cjs`),
  }));
  builder.onResolve({ filter: /^built:/ }, ({ path }) => ({ path, namespace: "built" }));
  builder.onLoad({ filter: /./, namespace: "built" }, ({ path }) => ({
    contents: JSON.stringify(path === "built:intl" ? intlData() : STATUS_CODES),
    loader: "json",
  }));
}

/** Scripts that add one locale each, and the packed time zones. They are run only when they are needed. */
function intlData() {
  const read = (path) => readFileSync(`node_modules/@formatjs/intl-${path}.js`, "utf8");
  const scriptFor = (kind, locale) =>
    read(`${kind}/locale-data/${kind === "pluralrules" ? locale.split("-")[0] : locale}`);
  // V8 puts a plain space before AM and PM, where CLDR has a narrow one.
  const asInNode = (kind, script) =>
    kind === "datetimeformat" ? script.replace(/\u202f|\\+u202f/gi, " ") : script;
  // The engine keeps a string of Latin-1 in half the space.
  const ascii = (script) =>
    script.replace(/[^\0-\xff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const locales = WITH_LOCALE_DATA.map((kind) => [
    kind,
    Object.fromEntries(LOCALES.map((locale) => [locale, ascii(asInNode(kind, scriptFor(kind, locale)))])),
  ]);
  let zones;
  new Function("Intl", read("datetimeformat/add-all-tz"))({
    DateTimeFormat: { __addTZData: (data) => (zones = data) },
  });
  return { locales: Object.fromEntries(locales), zones };
}
