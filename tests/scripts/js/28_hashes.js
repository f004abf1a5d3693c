import crypto from "node:crypto";
const big = Buffer.alloc(3_000_001, "abc");
for (const name of ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"]) {
  const first = crypto.createHash(name).update("a"), other = crypto.createHash("sha512").update("b");
  const copy = first.copy();
  console.log(name, first.update(big.subarray(7)).digest("hex"), copy.digest("base64"), other.digest("hex").slice(0, 8));
  console.log(crypto.createHash(name).digest("hex"), crypto.createHmac(name, "k".repeat(200)).update("m").digest("hex"));
  console.log(crypto.pbkdf2Sync("password".repeat(20), "salt", 3, 70, name).toString("hex"));
  console.log(Buffer.from(crypto.hkdfSync(name, "key", "salt", "info", 70)).toString("hex"));
}
console.log(crypto.pbkdf2Sync("secret", "salt", 100_000, 64, "sha512").toString("hex"));
console.log(crypto.scryptSync("secret", "salt", 32).toString("hex"));
console.log(crypto.scryptSync("", "", 16, { N: 16, blockSize: 2, p: 3 }).toString("hex"));
for (const N of [3, 2 ** 20]) try { crypto.scryptSync("a", "b", 8, { N }); } catch (e) { console.log(e.code); }
console.log(new TextDecoder("windows-1251").decode(Uint8Array.of(207, 240, 232)), new TextDecoder("utf-16be").decode(Uint8Array.of(0, 104, 32, 172)));
