import crypto, { createHash, createHmac, randomBytes, timingSafeEqual } from "node:crypto";

for (const name of ["md5", "sha1", "sha256", "sha512", "sha3-256"]) console.log(createHash(name).update("héllo").digest("hex").slice(0, 24));
const body = Buffer.from(JSON.stringify({ sub: "ü?>" })).toString("base64url");
const mac = createHmac("sha256", "secret").update(body).digest();
console.log(body, mac.toString("base64url"), timingSafeEqual(mac, Buffer.from(mac)), JSON.parse(Buffer.from(body, "base64url")));
const key = crypto.pbkdf2Sync("password", "salt", 100, 32, "sha256");
const cipher = crypto.createCipheriv("aes-256-gcm", key, Buffer.alloc(12));
const sealed = cipher.update("attack at dawn", "utf8", "hex") + cipher.final("hex");
const decipher = crypto.createDecipheriv("aes-256-gcm", key, Buffer.alloc(12));
decipher.setAuthTag(cipher.getAuthTag());
console.log(sealed, decipher.update(sealed, "hex", "utf8") + decipher.final("utf8"), randomBytes(8).toString("hex").length);
const packet = Buffer.alloc(16);
packet.writeUInt16BE(513, 0); packet.writeFloatLE(1.5, 2); packet.writeBigInt64BE(-2n, 8);
console.log(packet, packet.readBigInt64BE(8), packet.subarray(0, 2).toJSON(), Buffer.byteLength("🦀"), Buffer.concat([Buffer.from("a"), Buffer.from([0xff])]).toString());
console.log(btoa("hi"), atob("aGk="), new TextDecoder("utf-16le").decode(new Uint8Array([104, 0])), new TextEncoder().encode("é"));
