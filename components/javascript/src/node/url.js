// `url`, beside the two globals.

import path from "path-browserify";
import punycode from "punycode/punycode.js";
import { withCode } from "../errors.js";
import querystring from "./querystring.js";

export function fileURLToPath(url) {
  const { protocol, pathname } = new URL(url);
  if (protocol !== "file:")
    throw withCode(new TypeError("The URL must be of scheme file"), "ERR_INVALID_URL_SCHEME");
  return decodeURIComponent(pathname);
}

export const pathToFileURL = (file) =>
  new URL(
    `file://${(path.resolve(file) + (/.\/$/.test(file) ? "/" : "")).replace(/[%?#\\\n\t]/g, encodeURIComponent)}`,
  );

export const domainToASCII = (domain) => URL.parse(`ws://${domain}`)?.hostname ?? "";
export const domainToUnicode = (domain) => punycode.toUnicode(domainToASCII(domain));

export const urlToHttpOptions = (url) => ({
  protocol: url.protocol,
  hostname: url.hostname.replace(/^\[(.*)\]$/, "$1"),
  hash: url.hash,
  search: url.search,
  pathname: url.pathname,
  path: url.pathname + url.search,
  href: url.href,
  ...(url.port && { port: Number(url.port) }),
  ...((url.username || url.password) && { auth: decodeURIComponent(`${url.username}:${url.password}`) }),
});

/** The old interface, on the new parser. */
export function parse(text, parsesQuery) {
  const isWhole = URL.canParse(text);
  const url = new URL(text, "file:///");
  const part = (name) => (isWhole && url[name]) || null;
  const [search, query] = [url.search || null, url.search.slice(1)];
  const pathname = isWhole ? url.pathname : text.split(/[?#]/)[0];
  return {
    protocol: part("protocol"),
    slashes: isWhole || null,
    auth: url.username ? [url.username, url.password].filter(Boolean).join(":") : null,
    host: part("host"),
    port: part("port"),
    hostname: part("hostname"),
    hash: url.hash || null,
    search,
    query: parsesQuery ? querystring.parse(query) : query || null,
    pathname,
    path: pathname + url.search,
    href: isWhole ? url.href : text,
  };
}

export function format(url) {
  if (url.href) return url.href;
  const host = url.host ?? [url.hostname, url.port].filter(Boolean).join(":");
  const search = url.search ?? querystring.stringify(url.query).replace(/^./, "?$&");
  return `${url.protocol?.replace(/:?$/, "://") ?? ""}${host}${url.pathname?.replace(/^\/?/, "/") ?? ""}${search}${url.hash ?? ""}`;
}

export const resolve = (from, to) => new URL(to, new URL(from, "file:///")).href.replace(/^file:\/\//, "");
