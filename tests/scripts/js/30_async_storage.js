import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import { writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
const storage = new AsyncLocalStorage();
const seen = [];
const see = (id, where) => seen.push(`${id} ${where} ${storage.getStore()}`);
const shared = sleep(5);
async function* items() { yield 1; await sleep(1); yield 2; }
async function handle(id) {
  await null; see(id, "value");
  await Promise.resolve(); see(id, "resolved");
  await shared; see(id, "shared");
  await { then: (resolve) => setTimeout(resolve, 1) }; see(id, "thenable");
  try { await sleep(1).then(() => { see(id, "then"); throw new Error(); }); } catch { see(id, "catch"); }
  for await (const item of items()) see(id, `item ${item}`);
  await storage.run("inner", async () => { await sleep(1); see(id, "nested"); }); see(id, "after nested");
  await Promise.all([shared, writeFile(`${id}.txt`, id)]); see(id, "file");
  for (const later of [process.nextTick, queueMicrotask, setImmediate, setTimeout]) await new Promise((done) => later(() => done(see(id, "callback"))));
  storage.exit(() => see(id, "exit"));
  return AsyncResource.bind(() => storage.getStore());
}
shared.then(() => see("none", "outside"));
const getters = await Promise.all(["a", "b", "c"].map((id) => storage.run(id, handle, id)));
console.log(seen.sort().join("\n"), getters.map((get) => get()), storage.getStore());
