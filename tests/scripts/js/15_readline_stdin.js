import readline from "readline";

const lines = [];
readline.createInterface({ input: process.stdin, terminal: false })
  .on("line", (line) => lines.push(line.split(" ").map(Number)))
  .on("close", () => {
    console.log(lines.map((row) => row.reduce((a, b) => a + b)));
    process.exitCode = 2;
  });
