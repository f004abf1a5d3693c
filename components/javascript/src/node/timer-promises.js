// `timers/promises`.

import { onAbort } from "./events.js";
import * as timers from "./timers.js";
import util from "./util.js";

function promised(start, value, { signal, ref = true } = {}) {
  return new Promise((resolve, reject) => {
    const timer = start(() => (forget(), resolve(value)));
    const forget = onAbort(signal, reject, () => timer.close());
    if (!ref) timer.unref();
  });
}

const setTimeout = (delay, value, options) =>
  promised((fire) => timers.setTimeout(fire, delay), value, options);
const setImmediate = (value, options) => promised(timers.setImmediate, value, options);

async function* setInterval(delay, value, options) {
  for (;;) yield await setTimeout(delay, value, options);
}

timers.setTimeout[util.promisify.custom] = setTimeout;
timers.setImmediate[util.promisify.custom] = setImmediate;

export default {
  setTimeout,
  setImmediate,
  setInterval,
  scheduler: { wait: (delay, options) => setTimeout(delay, undefined, options), yield: setImmediate },
};
