import { EventEmitter, on, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

class Queue extends EventEmitter { push(job) { setImmediate(() => this.emit("job", job, job * 2)); } }
const queue = new Queue();
queue.push(1);
console.log(await once(queue, "job"), queue.listenerCount("job"));
[2, 3].forEach((job) => queue.push(job));
for await (const [job] of on(queue, "job")) { console.log(job); if (job === 3) break; }
try { queue.emit("error", new Error("unheard")); } catch (error) { console.log(error.message); }
const controller = new AbortController();
controller.signal.addEventListener("abort", () => console.log("aborted:", controller.signal.reason.name));
setTimeout(() => controller.abort(), 5);
await sleep(5000, null, { signal: controller.signal }).catch((error) => console.log(error.name, error.code));
await sleep(5000, null, { signal: AbortSignal.timeout(5) }).catch((error) => console.log(error.cause.name));
let ticks = 0;
await new Promise((resolve) => { const timer = setInterval(() => ++ticks === 3 && resolve(clearInterval(timer)), 2); });
console.log(ticks, await promisify(setTimeout)(1, "value"), await promisify((a, done) => done(null, a + 1))(1));
const target = new EventTarget();
target.addEventListener("ping", (event) => console.log(event.type, event.detail), { once: true });
[1, 2].forEach((detail) => target.dispatchEvent(new CustomEvent("ping", { detail })));
setTimeout(() => console.log("never"), 5000).unref();
