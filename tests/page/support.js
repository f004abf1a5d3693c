// A state directory with real sessions, the page's server on it, and Chromium.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import path from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";

/** @typedef {import("node:test").TestContext} Test */
/** @typedef {import("playwright-core").Page} Page */

const { WASMHOST = "", CACHE = "", CHROMIUM } = process.env;

export const HELD = `
[[dir]]
path = "./repo"
mount = "/work"
access = "write"
[changes]
commit = "review"
`;

const browser = await chromium.launch({
  executablePath: CHROMIUM,
  args: [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    // `rebound.test` stands for a name that a hostile site has pointed at this machine.
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
after(() => browser.close());

export class Sandbox {
  dir = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), "wasmhost-page-")));
  /** @type {(() => unknown)[]} */
  #endings = [];
  /** The server's, once it has started. */
  origin = "";
  secret = "";

  /** @param {Test} test */
  constructor(test) {
    for (const name of ["home", "repo"]) fs.mkdirSync(this.path(name), { mode: 0o700 });
    fs.symlinkSync(CACHE, this.path("home/cache"));
    /** @type {string[]} What no test may cause: an error in the page, or a request that leaves its origin. */
    this.faults = [];
    test.after(async () => {
      for (const end of this.#endings.reverse()) await end();
      fs.rmSync(this.dir, { recursive: true });
      assert.deepEqual(this.faults, []);
    });
  }

  /** @param {string} name */
  path = (name) => path.join(this.dir, name);
  /** @param {string} name */
  read = (name) => fs.readFileSync(this.path(name), "utf8");
  /** @type {(name: string, text: string) => void} */
  write = (name, text) => fs.writeFileSync(this.path(name), text);
  /** @param {string} name */
  list = (name) => fs.readdirSync(this.path(name)).sort();

  /** @param {string[]} args */
  start(...args) {
    const env = { ...process.env, WASMHOST_HOME: this.path("home"), NO_PROXY: "*", no_proxy: "*" };
    const child = spawn(WASMHOST, args, { cwd: this.dir, env });
    const output = { stdout: "", stderr: "" };
    child.stdout.on("data", (bytes) => (output.stdout += bytes));
    child.stderr.on("data", (bytes) => (output.stderr += bytes));
    const ended = once(child, "close").then(([status]) => ({ status, ...output }));
    this.#endings.push(() => (child.kill(), ended));
    /** @param {string} text */
    async function printed(text) {
      while (!output.stdout.includes(text)) {
        const hasEnded = await Promise.race([once(child.stdout, "data").then(() => false), ended]);
        assert(!hasEnded || output.stdout.includes(text), output.stderr);
      }
      return output.stdout;
    }
    return { child, ended, printed };
  }

  /**
   * Starts a script, whose name gives its language.
   * @param {string} name
   * @param {string} source
   * @param {string} policy
   * @param {string[]} flags
   */
  exec(name, source, policy, ...flags) {
    this.write(name, source);
    this.write(`${name}.toml`, policy);
    const started = this.start("exec", name, "--policy", `${name}.toml`, ...flags);
    started.child.stdin.end();
    return started;
  }

  /**
   * Runs a script, which must succeed, and gives its session's id.
   * @param {Parameters<Sandbox["exec"]>} args
   * @returns {Promise<string>}
   */
  async run(...args) {
    args.push("--report", "report.json");
    const { status, stderr } = await this.exec(...args).ended;
    assert.equal(status, 0, stderr);
    return JSON.parse(this.read("report.json")).session;
  }

  /** A server that keeps the body of each request. */
  async server() {
    /** @type {string[]} */
    const bodies = [];
    const server = http.createServer(async (request, response) => {
      bodies.push((await request.toArray()).join(""));
      response.setHeader("content-type", "text/html").end("ok");
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.#endings.push(() => server.close().closeAllConnections());
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    return { url: `http://127.0.0.1:${port}`, bodies };
  }

  async review() {
    const started = this.start("review");
    const link = new URL((await started.printed("\n")).trim());
    [this.origin, this.secret] = [link.origin, link.hash.replace("#secret=", "")];
    return started;
  }

  /** A tab of a browser that has not been given the secret. */
  async stranger() {
    const context = await browser.newContext({ locale: "en-US" });
    this.#endings.push(() => context.close());
    context.setDefaultTimeout(60_000);
    return context.newPage();
  }

  /** Starts the server, follows its link, and goes to `screen`. */
  async open(screen = "") {
    await this.review();
    const page = await this.stranger();
    page.on("pageerror", (error) => this.faults.push(error.message));
    page.on("dialog", (dialog) => this.faults.push(dialog.message()));
    page.on("console", (it) => it.text().includes("Content Security") && this.faults.push(it.text()));
    page.on("request", (it) => it.url().startsWith(`${this.origin}/`) || this.faults.push(it.url()));
    await page.goto(`${this.origin}/#secret=${this.secret}`);
    await page.getByRole("heading", { name: "Sessions" }).waitFor();
    if (screen) await page.goto(`${this.origin}/#/${screen}`);
    return page;
  }

  /**
   * Calls the server as a program could, with the secret unless `headers` has another.
   * @param {string} target
   * @param {{ body?: unknown, headers?: Record<string, string> }} options
   */
  async call(target, { body, headers } = {}) {
    const request = http.request(`${this.origin}${target}`, {
      method: body === undefined ? "GET" : "POST",
      headers: { authorization: `Bearer ${this.secret}`, ...headers },
      agent: false,
    });
    const [response] = await once(request.end(JSON.stringify(body)), "response");
    const text = Buffer.concat(await response.toArray()).toString();
    return { status: response.statusCode, json: () => JSON.parse(text) };
  }
}

/**
 * @param {Page | import("playwright-core").Locator} within
 * @param {string | RegExp} text
 */
export const sees = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();

/**
 * @param {Page | import("playwright-core").Locator} within
 * @param {string} name
 */
export const click = (within, name) => within.getByRole("button", { name, exact: true }).click();

/**
 * Waits until exactly `count` elements match, and gives their text.
 * @param {Page} page
 * @param {string} selector
 * @param {number} count
 */
export async function exactly(page, selector, count) {
  const all = page.locator(selector);
  await all.nth(count).waitFor({ state: "detached" });
  if (count > 0) await all.nth(count - 1).waitFor();
  const texts = await all.allTextContents();
  assert.equal(texts.length, count, selector);
  return texts;
}

/**
 * Python that posts `body`, and prints how that went.
 * @param {string} url
 * @param {string} body
 */
export const posting = (url, body) => `
import urllib.request
try:
    print("status", urllib.request.urlopen("${url}", ${JSON.stringify(body)}.encode()).status)
except Exception:
    print("denied")
`;

/** @param {string} url */
export const allowing = (url) => `[[http]]\nhost = "${url}"\nmethods = ["POST"]\n`;
