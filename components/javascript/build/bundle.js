// Joins the runtime and its packages into one script.

import { readFileSync } from "node:fs";
import { STATUS_CODES } from "node:http";
import { resolve } from "node:path";
import { build, transform } from "esbuild";
import { hashLayouts } from "./hashes.js";

/** Each costs every session's snapshot up to a megabyte, which is touched only if it is used. */
const LOCALES = ["en", "en-GB", "en-IN", "en-CA", "en-AU", "de", "fr", "es", "it", "pt", "sv", "ja", "zh"];
const WITH_LOCALE_DATA = [
  "pluralrules",
  "numberformat",
  "listformat",
  "relativetimeformat",
  "datetimeformat",
];

const SINGLE_BYTE_ENCODINGS = [
  ...[874, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 1258].map((page) => `windows-${page}`),
  ...[2, 3, 4, 5, 6, 7, 8, 10, 13, 14, 15].map((part) => `iso-8859-${part}`),
  ..."ibm866 koi8-r koi8-u macintosh".split(" "),
];

/** The modules that are data made here. */
const BUILT = {
  "built:encodings": upperHalves,
  "built:hashes": hashLayouts,
  "built:intl": intlData,
  "built:reasons": () => STATUS_CODES,
  "built:typescript": typescriptText,
};

export async function bundle() {
  const { outputFiles, metafile } = await build({
    entryPoints: ["src/main.js"],
    bundle: true,
    write: false,
    metafile: true,
    format: "iife",
    legalComments: "none",
    logLevel: "error",
    // Or it would obey a tsconfig.json in any directory above this one.
    tsconfigRaw: {},
    define: { global: "globalThis", "process.env.NODE_DEBUG": "false" },
    plugins: [{ name: "runtime", setup }],
  });
  const unpinned = Object.keys(metafile.inputs).find((path) => path.startsWith("../"));
  if (unpinned) throw new Error(`${resolve(unpinned)} is not pinned; move it, or set WASMHOST_HOME`);
  return outputFiles[0].text;
}

function setup(builder) {
  // Packages get the runtime's own versions of these.
  builder.onResolve({ filter: /^(process|util|abort-controller)\/?$/ }, ({ path }) => ({
    path: resolve(`src/for-packages/${path.replace("/", "")}.cjs`),
  }));
  builder.onResolve({ filter: /^brotli-encoder$/ }, ({ path }) => ({ path, namespace: "brotli" }));
  builder.onLoad({ filter: /./, namespace: "brotli" }, () => ({ contents: brotliEncoder() }));
  builder.onResolve({ filter: /^built:/ }, ({ path }) => ({ path, namespace: "built" }));
  builder.onLoad({ filter: /./, namespace: "built" }, async ({ path }) => ({
    contents: JSON.stringify(await BUILT[path]()),
    loader: "json",
  }));
}

/** The package's encoder, with a heap of the caller's size in place of its own 300 MiB. */
function brotliEncoder() {
  const parts = readFileSync("node_modules/brotli/build/encode.js", "utf8").split(/new ArrayBuffer\(\d{9}\)/);
  if (parts.length !== 2) throw new Error("the Brotli encoder's heap is not where it was");
  return parts.join("new ArrayBuffer(moduleArg.heapBytes)");
}

async function typescriptText() {
  const text = readFileSync("node_modules/typescript/lib/typescript.js", "utf8");
  return (await transform(text, { minify: true, legalComments: "none" })).code;
}

/** By encoding, the characters from 0x80 on. */
function upperHalves() {
  const bytes = Uint8Array.from({ length: 128 }, (_, index) => 128 + index);
  return Object.fromEntries(SINGLE_BYTE_ENCODINGS.map((name) => [name, new TextDecoder(name).decode(bytes)]));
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
