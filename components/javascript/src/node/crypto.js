// `crypto`: hashes, HMAC, key derivation, AES and randomness.

import * as aes from "@noble/ciphers/aes.js";
import { hkdf } from "@noble/hashes/hkdf.js";
import { hmac } from "@noble/hashes/hmac.js";
import { pbkdf2 } from "@noble/hashes/pbkdf2.js";
import { scrypt } from "@noble/hashes/scrypt.js";
import { refusing, unsupported, withCode, wrongType } from "../errors.js";
import { complete } from "../loop.js";
import { fillRandom } from "../native.js";
import { HASHES, crypto as webcrypto, hashNamed } from "../web/crypto.js";
import { Buffer, encoded, toBuffer } from "./buffer.js";
import stream from "./stream.js";

const TAG_BYTES = 16;

function bytes(data, encoding) {
  if (typeof data !== "string" && !ArrayBuffer.isView(data) && !(data instanceof ArrayBuffer)) {
    throw wrongType("data", "string or an instance of Buffer, TypedArray, or DataView", data);
  }
  // The packages take views of their own with `subarray`, which a `Buffer` answers slowly.
  const { buffer, byteOffset, length } = toBuffer(data, encoding);
  return new Uint8Array(buffer, byteOffset, length);
}

class Hash extends stream.Transform {
  #state;

  constructor(state) {
    super();
    this.#state = state;
  }

  update(data, encoding) {
    this.#open().update(bytes(data, encoding));
    return this;
  }

  digest(encoding) {
    const digest = this.#open().digest();
    this.#state = undefined;
    return encoded(digest, encoding);
  }

  copy() {
    return new Hash(this.#open().clone());
  }

  #open() {
    if (!this.#state) throw withCode(new Error("Digest already called"), "ERR_CRYPTO_HASH_FINALIZED");
    return this.#state;
  }

  _transform(chunk, _encoding, done) {
    this.update(chunk);
    done();
  }

  _flush(done) {
    done(null, this.#state ? this.#state.clone().digest() : undefined);
  }
}

/** It gives all of its output from `final`. */
function cipher(algorithm, key, iv, direction) {
  const [, bits, mode] = /^aes-?(128|192|256)-(cbc|ctr|gcm|ecb)$/i.exec(algorithm) ?? [];
  if (!mode) throw unsupported(`the sandbox has no cipher ${algorithm}; use AES in GCM, CBC or CTR mode`);
  if (bytes(key).length * 8 !== Number(bits))
    throw withCode(new RangeError("Invalid key length"), "ERR_CRYPTO_INVALID_KEYLEN");
  const [chunks, isGcm] = [[], mode.toLowerCase() === "gcm"];
  let [associated, tag] = [undefined, Buffer.alloc(0)];
  return {
    update: (data, from, to) => (chunks.push(Buffer.from(bytes(data, from))), encoded(new Uint8Array(), to)),
    final(encoding) {
      const keyed = aes[mode.toLowerCase()](bytes(key), iv ? bytes(iv) : undefined, associated);
      const output = keyed[direction](new Uint8Array(Buffer.concat([...chunks, tag])));
      if (!isGcm || direction === "decrypt") return encoded(output, encoding);
      tag = Buffer.from(output.subarray(-TAG_BYTES));
      return encoded(output.subarray(0, -TAG_BYTES), encoding);
    },
    setAAD: (data) => void (associated = bytes(data)),
    setAuthTag: (data, encoding) => void (tag = toBuffer(data, encoding)),
    getAuthTag: () => tag,
  };
}

function randomInt(least, limit) {
  if (limit === undefined) return randomInt(0, least);
  const range = limit - least;
  if (!(range > 0 && range <= 2 ** 48))
    throw withCode(new RangeError('The value of "max" is out of range'), "ERR_OUT_OF_RANGE");
  for (;;) {
    const drawn = toBuffer(fillRandom(new Uint8Array(6))).readUIntBE(0, 6);
    // Above the last whole multiple, some results would be likelier than others.
    if (drawn < 2 ** 48 - (2 ** 48 % range)) return least + (drawn % range);
  }
}

function timingSafeEqual(a, b) {
  if (a.byteLength !== b.byteLength)
    throw withCode(
      new RangeError("Input buffers must have the same byte length"),
      "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH",
    );
  const other = bytes(b);
  return bytes(a).reduce((difference, byte, index) => difference | (byte ^ other[index]), 0) === 0;
}

/** The same function, which takes a callback too. */
const orCallback =
  (compute) =>
  (...args) => {
    if (typeof args.at(-1) !== "function") return compute(...args);
    const [done, result] = [args.pop(), compute(...args)];
    complete(() => done(null, result));
  };

const pbkdf2Sync = (password, salt, c, dkLen, hash) =>
  toBuffer(pbkdf2(hashNamed(hash), bytes(password), bytes(salt), { c, dkLen }));
const scryptSync = (password, salt, dkLen, { N, cost = N ?? 16384, r = 8, p = 1 } = {}) =>
  toBuffer(scrypt(bytes(password), bytes(salt), { N: cost, r, p, dkLen }));
const hkdfSync = (hash, key, salt, info, length) =>
  hkdf(hashNamed(hash), bytes(key), bytes(salt), bytes(info), length).slice().buffer;

export default {
  createHash: (name) => new Hash(hashNamed(name).create()),
  createHmac: (name, key) => new Hash(hmac.create(hashNamed(name), bytes(key))),
  hash: (name, data, encoding = "hex") => encoded(hashNamed(name)(bytes(data)), encoding),
  getHashes: () => Object.keys(HASHES),
  createCipheriv: (algorithm, key, iv) => cipher(algorithm, key, iv, "encrypt"),
  createDecipheriv: (algorithm, key, iv) => cipher(algorithm, key, iv, "decrypt"),
  createSecretKey: toBuffer,
  pbkdf2Sync,
  scryptSync,
  hkdfSync,
  pbkdf2: orCallback(pbkdf2Sync),
  scrypt: orCallback(scryptSync),
  hkdf: orCallback(hkdfSync),
  randomBytes: orCallback((length) => fillRandom(Buffer.alloc(length))),
  randomInt: orCallback(randomInt),
  randomFillSync: (target) => (fillRandom(bytes(target)), target),
  randomUUID: webcrypto.randomUUID,
  getRandomValues: webcrypto.getRandomValues,
  timingSafeEqual,
  subtle: webcrypto.subtle,
  webcrypto,
  ...refusing(
    "generateKeyPair generateKeyPairSync createSign createVerify sign verify createPublicKey createPrivateKey publicEncrypt privateDecrypt createECDH createDiffieHellman",
    "the sandbox has no public-key cryptography; use HMAC, or have the policy attach a token",
  ),
};
