// What agents' scripts mostly do. It prints the seconds that the workload named by its argument takes.

let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const words = Array.from({ length: 2000 }, () => below(36 ** 5).toString(36));
const rows = Array.from({ length: 100_000 }, (_, id) => ({
  id,
  user: words[below(words.length)],
  status: [200, 404, 500][below(3)],
  ms: (id % 997) / 7,
}));
const json = rows.map((row) => JSON.stringify(row)).join("\n");
const csv = rows.map((row) => Object.values(row).join()).join("\n");

const fibonacci = (n) => (n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2));

const workloads = {
  parsing: () => [
    json.split("\n").map((line) => JSON.parse(line)),
    csv.split("\n").map((line) => {
      const [id, user, status, ms] = line.split(",");
      return { id: Number(id), user, status: Number(status), ms: Number(ms) };
    }),
  ],
  grouping() {
    const times = new Map();
    for (const { user, status, ms } of rows) {
      const key = `${user}:${status}`;
      if (!times.has(key)) times.set(key, []);
      times.get(key).push(ms);
    }
    return [...times].map(([key, each]) => [key, each.reduce((sum, ms) => sum + ms) / each.length]);
  },
  sorting: () => rows.toSorted((a, b) => (a.user < b.user ? -1 : a.user > b.user ? 1 : b.ms - a.ms)),
  calls: () => fibonacci(30),
};

const started = performance.now();
workloads[process.argv[2]]();
console.log((performance.now() - started) / 1000);
