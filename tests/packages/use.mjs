// Puts each package to work, with `require` and with `import`. Node has to print the same.

import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const url = `${process.env.BASE_URL}/echo`;
const body = JSON.stringify({ a: 1 });
const headers = { "content-type": "application/json" };

const USES = {
  axios: async (axios) => [
    (await axios.post(url, { a: 1 }, { timeout: 600_000 })).data,
    await axios.get(`${process.env.BASE_URL}/absent`).catch((error) => error.response.status),
  ],
  chalk: ({ Chalk }) => new Chalk({ level: 1 }).red("a"),
  cheerio: ({ load }) => load("<p>a</p>")("p").text(),
  commander: ({ Command }) => new Command().option("-n <x>").parse(["-n", "3"], { from: "user" }).opts(),
  "csv-parse": ({ parse }) => parse("a,b\n1,2").toArray(),
  dayjs: (dayjs) => dayjs("2024-01-02").add(1, "day").format("dddd"),
  debug: (debug) => debug("a").namespace,
  execa: ({ parseCommandString }) => parseCommandString("a b"),
  express: (express) => express().set("a", 1).get("a"),
  "fs-extra": async (fs) => {
    const directory = fs.mkdtempSync("/tmp/packages-");
    await fs.outputJson(`${directory}/a/b.json`, [1]);
    await fs.copy(`${directory}/a`, `${directory}/c`, { preserveTimestamps: true });
    const copied = await fs.createReadStream(`${directory}/c/b.json`, "utf8").toArray();
    return [copied, await require("rimraf").rimraf(directory)];
  },
  glob: ({ glob }) => glob("test/*.cjs"),
  got: (got) => got.default.post(url, { body, headers }).json(),
  "js-yaml": ({ load }) => load("a: [1]"),
  jsonwebtoken: (jwt) => jwt.verify(jwt.sign({ a: 1 }, "key", { noTimestamp: true }), "key"),
  lodash: ({ chunk }) => chunk([1, 2, 3], 2),
  "node-fetch": async (fetch) => (await fetch.default(url, { method: "POST", body, headers })).json(),
  "react-dom/server": ({ renderToString }) => renderToString(require("react").createElement("p", null, "a")),
  semver: ({ satisfies }) => satisfies("1.2.3", "^1"),
  sinon: (sinon) => {
    const clock = sinon.useFakeTimers();
    clock.tick(5);
    return [Date.now(), clock.restore().length];
  },
  uuid: ({ v5 }) => v5("a", v5.DNS),
  winston: ({ createLogger, transports }) =>
    createLogger({ transports: [new transports.Console()] }).info("a").level,
  yargs: (yargs) => (yargs.default ?? yargs)(["--a", "1"]).parse().a,
  tape: (test) => new Promise((resolve) => test("a", (t) => (t.ok(true), t.end(), resolve("ran")))),
};

for (const [name, use] of Object.entries(USES)) {
  const imported = await import(name);
  const place = import.meta.resolve(name).split("/node_modules/").slice(1);
  console.log(name, JSON.stringify([await use(require(name)), "default" in imported, place]));
}
