// WebCrypto: randomness, digests, HMAC, PBKDF2 and AES.

import { cbc, gcm } from "@noble/ciphers/aes.js";
import { blake2b, blake2s } from "@noble/hashes/blake2.js";
import { hmac } from "@noble/hashes/hmac.js";
import { ripemd160 } from "@noble/hashes/legacy.js";
import { sha512_256 } from "@noble/hashes/sha2.js";
import { sha3_224, sha3_256, sha3_384, sha3_512 } from "@noble/hashes/sha3.js";
import { md5, pbkdf2, sha1, sha224, sha256, sha384, sha512 } from "../crypto/compiled.js";
import { refusing, unsupported } from "../errors.js";
import { fillRandom } from "../native.js";

export const HASHES = {
  md5,
  ripemd160,
  sha1,
  sha224,
  sha256,
  sha384,
  sha512,
  "sha512-256": sha512_256,
  blake2b512: blake2b,
  blake2s256: blake2s,
  "sha3-224": sha3_224,
  "sha3-256": sha3_256,
  "sha3-384": sha3_384,
  "sha3-512": sha3_512,
};
const INSTEAD = "WebCrypto in the sandbox has no such thing; use a digest, HMAC, PBKDF2, AES-GCM or AES-CBC";
const secrets = new WeakMap();

export function hashNamed(algorithm) {
  const name = String(algorithm?.name ?? algorithm)
    .toLowerCase()
    .replace(/^sha-/, "sha");
  if (!Object.hasOwn(HASHES, name)) throw new Error("Digest method not supported");
  return HASHES[name];
}

const bytes = (data) =>
  ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data.slice(0));

function makeKey(secret, algorithm, extractable, usages) {
  const name = (algorithm.name ?? algorithm).toUpperCase();
  if (!["HMAC", "PBKDF2", "AES-GCM", "AES-CBC"].includes(name)) throw unsupported(`${name}: ${INSTEAD}`);
  const details = name === "HMAC" && {
    hash: { name: (algorithm.hash.name ?? algorithm.hash).toUpperCase() },
    length: secret.length * 8,
  };
  const key = {
    type: "secret",
    extractable,
    algorithm: { name, ...details, ...(name.startsWith("AES") && { length: secret.length * 8 }) },
    usages,
  };
  secrets.set(key, secret.slice());
  return key;
}

function secretFor(key, usage) {
  if (!key.usages.includes(usage))
    throw new DOMException(`Unable to use this key to ${usage}`, "InvalidAccessError");
  return secrets.get(key);
}

const mac = (key, usage, data) => hmac(hashNamed(key.algorithm.hash), secretFor(key, usage), bytes(data));

const keyBytes = ({ length, hash }) => length / 8 || (hash ? hashNamed(hash).blockLen : 0);
const derive = ({ hash, salt, iterations }, secret, dkLen) =>
  pbkdf2(hashNamed(hash), secret, bytes(salt), { c: iterations, dkLen });

function crypt(direction, { iv, additionalData, tagLength = 128 }, key, data) {
  if (tagLength !== 128) throw unsupported("the sandbox's AES-GCM has tags of 128 bits; leave tagLength out");
  const secret = secretFor(key, direction);
  try {
    return (key.algorithm.name === "AES-GCM" ? gcm : cbc)(
      secret,
      bytes(iv),
      additionalData && bytes(additionalData),
    )
      [direction](bytes(data))
      .slice().buffer;
  } catch {
    throw new DOMException("The operation failed for an operation-specific reason", "OperationError");
  }
}

const subtle = {
  digest: async (algorithm, data) => hashNamed(algorithm)(bytes(data)).buffer,
  importKey: async (format, data, ...rest) =>
    makeKey(format === "jwk" ? Buffer.from(data.k ?? "", "base64url") : bytes(data), ...rest),
  generateKey: async (algorithm, ...rest) =>
    makeKey(fillRandom(new Uint8Array(keyBytes(algorithm))), algorithm, ...rest),
  async exportKey(format, key) {
    if (!key.extractable) throw new DOMException("key is not extractable", "InvalidAccessException");
    return format === "jwk"
      ? { kty: "oct", k: Buffer.from(secrets.get(key)).toString("base64url") }
      : new Uint8Array(secrets.get(key)).buffer;
  },
  sign: async (_algorithm, key, data) => mac(key, "sign", data).buffer,
  async verify(_algorithm, key, signature, data) {
    const [expected, given] = [mac(key, "verify", data), bytes(signature)];
    return (
      expected.reduce(
        (difference, byte, index) => difference | (byte ^ given[index]),
        expected.length ^ given.length,
      ) === 0
    );
  },
  deriveBits: async (algorithm, key, bits) =>
    derive(algorithm, secretFor(key, "deriveBits"), bits / 8).buffer,
  deriveKey: async (algorithm, key, wanted, ...rest) =>
    makeKey(derive(algorithm, secretFor(key, "deriveKey"), keyBytes(wanted)), wanted, ...rest),
  encrypt: async (...args) => crypt("encrypt", ...args),
  decrypt: async (...args) => crypt("decrypt", ...args),
  ...refusing("wrapKey unwrapKey", INSTEAD),
};

export const crypto = {
  subtle,
  getRandomValues: (target) => (fillRandom(bytes(target)), target),
  randomUUID() {
    const id = fillRandom(new Uint8Array(16));
    id[6] = (id[6] & 0x0f) | 0x40;
    id[8] = (id[8] & 0x3f) | 0x80;
    return id.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
};
