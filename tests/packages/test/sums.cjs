const assert = require("node:assert");
const { describe, it } = require("mocha");

describe("sums", () => {
  it("adds", () => assert.equal(1 + 1, Number(process.env.SUM)));
  it("waits", (done) => void setTimeout(done, 1));
});
