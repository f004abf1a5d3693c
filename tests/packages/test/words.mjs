import { expect } from "chai";
import { it } from "mocha";

it("splits", () => expect("a b".split(" ")).to.deep.equal(["a", "b"]));
