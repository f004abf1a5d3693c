// Takes a picture of the newest session's changes on the review page. `scripts/demo --picture` runs it.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chromium } from "playwright-core";

const [wasmhost, path] = process.argv.slice(2);
const { session } = JSON.parse(execFileSync(wasmhost, ["audit", "list", "--json"])).at(-1);
const find = "command -v ${CHROMIUM:-chromium} || command -v chromium-browser || command -v google-chrome";
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", find], { encoding: "utf8" }).trim(),
  args: ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"],
});
const server = spawn(wasmhost, ["review"], { stdio: ["ignore", "pipe", "inherit"] });
try {
  const link = new URL(String(await once(server.stdout, "data")).trim());
  const page = await browser.newPage({ viewport: { width: 1100, height: 1010 }, locale: "en-US" });
  await page.goto(link.href);
  await page.getByRole("heading", { name: "Sessions" }).waitFor();
  await page.goto(`${link.origin}/#/session/${session}/changes`);
  await page.getByText("units - refunded").first().waitFor();
  await page.screenshot({ path });
} finally {
  server.kill();
  await browser.close();
}
