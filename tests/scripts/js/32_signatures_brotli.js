import crypto from "node:crypto";
import zlib from "node:zlib";
const message = Buffer.from("release 1.2.0");
const fixed = crypto.createPrivateKey({ key: Buffer.from("302e020100300506032b657004220420" + "07".repeat(32), "hex"), format: "der", type: "pkcs8" });
console.log(crypto.sign(null, message, fixed).toString("base64"), crypto.createPublicKey(fixed).export({ type: "spki", format: "pem" }));
for (const [kind, hash] of [["ed25519", null], ["ec", "sha256"]]) {
  const { publicKey, privateKey } = crypto.generateKeyPairSync(kind, { namedCurve: "P-256",
    publicKeyEncoding: { type: "spki", format: "pem" }, privateKeyEncoding: { type: "pkcs8", format: "pem" } });
  const signature = crypto.sign(hash, message, privateKey);
  console.log(publicKey.length, privateKey.length, crypto.verify(hash, message, publicKey, signature),
    crypto.verify(hash, Buffer.from("other"), publicKey, signature), crypto.verify(hash, message, publicKey, signature.subarray(1)));
  if (hash) console.log(crypto.createVerify("SHA256").update("a").verify(publicKey, crypto.createSign("SHA256").update("a").sign(privateKey, "hex"), "hex"));
}
const text = "The quick brown fox jumps over the lazy dog. ".repeat(40);
const packed = zlib.brotliCompressSync(text);
console.log(packed.length < 100, zlib.brotliDecompressSync(packed).toString() === text, zlib.brotliDecompressSync(zlib.brotliCompressSync("")).length);
try { zlib.brotliDecompressSync(Buffer.from("plain text")); } catch { console.log("not Brotli"); }
console.log(crypto.verify("sha256", message, "-----BEGIN PUBLIC KEY-----\nMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEs8o6sKdkrGS5FDqpG328kssY4RT8\nYMBphH4r8pZgbECnT01eIX+/X6qj1n5YIoHYGjZ6fjFAL5+U9R0+reNC5g==\n-----END PUBLIC KEY-----\n", Buffer.from("MEUCIQDlvEYtDWluXuk3PAf0LUXfsG7LHNoG9YgziJSmfJvKLwIgNSqw9Uk5iuwqikwS5PCDEPkbg3Rq4TSnEr4CPjKMcWA=", "base64")));
