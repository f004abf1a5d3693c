// `crypto`: hashes, HMAC, key derivation, AES, signatures and randomness.

import * as aes from "@noble/ciphers/aes.js";
import { hkdf } from "@noble/hashes/hkdf.js";
import { hmac } from "@noble/hashes/hmac.js";
import { pbkdf2, scrypt } from "../crypto/compiled.js";
import * as signatures from "../crypto/signatures.js";
import { refusing, unsupported, withCode, wrongType } from "../errors.js";
import { complete } from "../loop.js";
import { fillRandom } from "../native.js";
import { HASHES, crypto as webcrypto, hashNamed } from "../web/crypto.js";
import { Buffer, encoded, toBuffer } from "./buffer.js";
import stream from "./stream.js";

const TAG_BYTES = 16;

function bytes(data, encoding) {
  if (data instanceof signatures.KeyObject && data.type === "secret") return bytes(data.export());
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
      let output;
      try {
        output = keyed[direction](new Uint8Array(Buffer.concat([...chunks, tag])));
      } catch (error) {
        if (direction === "encrypt") throw error;
        throw isGcm
          ? new Error("Unsupported state or unable to authenticate data")
          : withCode(new Error("error:1C800064:Provider routines::bad decrypt"), "ERR_OSSL_BAD_DECRYPT");
      }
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
const scryptSync = (password, salt, dkLen, options = {}) => {
  const { cost = 16384, blockSize = 8, parallelization = 1, maxmem = 32 * 2 ** 20 } = options;
  const { N = cost, r = blockSize, p = parallelization } = options;
  return toBuffer(scrypt(bytes(password), bytes(salt), { N, r, p, dkLen, maxmem }));
};
const hkdfSync = (hash, key, salt, info, length) =>
  hkdf(hashNamed(hash), bytes(key), bytes(salt), bytes(info), length).slice().buffer;

const randomFillSync = (target, offset = 0, size) => {
  const unit = target.BYTES_PER_ELEMENT ?? 1;
  fillRandom(bytes(target).subarray(offset * unit, size === undefined ? undefined : (offset + size) * unit));
  return target;
};

function generateKeyPair(...args) {
  const [done, { publicKey, privateKey }] = [args.pop(), signatures.generateKeyPairSync(...args)];
  complete(() => done(null, publicKey, privateKey));
}
generateKeyPair[Symbol.for("nodejs.util.promisify.custom")] = async (...args) =>
  signatures.generateKeyPairSync(...args);

export default {
  constants: {},
  getFips: () => 0,
  Hash,
  Hmac: Hash,
  createHash: (name) => new Hash(hashNamed(name).create()),
  createHmac: (name, key) => new Hash(hmac.create(hashNamed(name), bytes(key))),
  hash: (name, data, encoding = "hex") => encoded(hashNamed(name)(bytes(data)), encoding),
  getHashes: () => Object.keys(HASHES),
  createCipheriv: (algorithm, key, iv) => cipher(algorithm, key, iv, "encrypt"),
  createDecipheriv: (algorithm, key, iv) => cipher(algorithm, key, iv, "decrypt"),
  createSecretKey: (key, encoding) => new signatures.KeyObject("secret", undefined, bytes(key, encoding)),
  pbkdf2Sync,
  scryptSync,
  hkdfSync,
  pbkdf2: orCallback(pbkdf2Sync),
  scrypt: orCallback(scryptSync),
  hkdf: orCallback(hkdfSync),
  randomBytes: orCallback((length) => fillRandom(Buffer.alloc(length))),
  randomInt: orCallback(randomInt),
  randomFill: orCallback(randomFillSync),
  randomFillSync,
  randomUUID: webcrypto.randomUUID,
  getRandomValues: webcrypto.getRandomValues,
  timingSafeEqual,
  subtle: webcrypto.subtle,
  webcrypto,
  KeyObject: signatures.KeyObject,
  createPrivateKey: signatures.createPrivateKey,
  createPublicKey: signatures.createPublicKey,
  createSign: signatures.createSigner,
  createVerify: signatures.createSigner,
  generateKeyPair,
  generateKeyPairSync: signatures.generateKeyPairSync,
  sign: orCallback(signatures.sign),
  verify: orCallback(signatures.verify),
  ...refusing(
    "publicEncrypt privateDecrypt createECDH createDiffieHellman diffieHellman",
    signatures.INSTEAD,
  ),
};
