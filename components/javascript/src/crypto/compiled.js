// The common hashes, PBKDF2 and scrypt, in compiled code. `build/hashes.js` says how that shares the memory.

import { hmac } from "@noble/hashes/hmac.js";
import { pbkdf2 as interpretedPbkdf2 } from "@noble/hashes/pbkdf2.js";
import layouts from "built:hashes";
import { withCode } from "../errors.js";
import { engine } from "../native.js";

const BUFFER_BYTES = 16 * 1024;
let resident;

function load(module) {
  if (resident === module) return;
  const data = Uint8Array.fromBase64(layouts[module].data);
  engine.memcpy(layouts[module].dataAt, data, data.length);
  resident = module;
}

/** A hash with the interface of noble's, so that its HMAC and HKDF can use it. */
function compiled(module, outputLen, blockLen) {
  const { buffer, state, stateBytes } = layouts[module];
  const [init, update, final, chain] = ["Hash_Init", "Hash_Update", "Hash_Final", "chain"].map(
    (name) => engine[`${module}_${name}`],
  );

  class State {
    outputLen = outputLen;
    blockLen = blockLen;

    constructor(saved) {
      this.saved = saved;
    }

    update(bytes) {
      load(module);
      engine.memcpy(state, this.saved, stateBytes);
      for (let at = 0; at < bytes.length; at += BUFFER_BYTES) {
        const length = Math.min(BUFFER_BYTES, bytes.length - at);
        engine.memcpy(buffer, engine.address(bytes) + at, length);
        update(length);
      }
      engine.memcpy(this.saved, state, stateBytes);
      return this;
    }

    digest() {
      load(module);
      engine.memcpy(state, this.saved, stateBytes);
      final();
      return engine.JS_NewUint8ArrayCopy(buffer, outputLen);
    }

    digestInto(target) {
      target.set(this.digest());
    }

    clone() {
      return new State(this.saved.slice());
    }

    _cloneInto() {
      return this.clone();
    }

    destroy() {}
  }

  function create() {
    load(module);
    init(outputLen * 8);
    return new State(engine.JS_NewUint8ArrayCopy(state, stateBytes));
  }

  /** XORs into `sum` each of `rounds` HMACs, the first of `sum` and each later one of the last. */
  function iterate(key, sum, rounds) {
    const block = new Uint8Array(blockLen);
    block.set(key.length > blockLen ? hash(key) : key);
    const [inner, outer] = [0x36, 0x5c].map((pad) => create().update(block.map((byte) => byte ^ pad)).saved);
    engine.memcpy(buffer, sum, outputLen);
    chain(inner, outer, sum, outputLen, rounds);
  }

  const hash = (bytes) => create().update(bytes).digest();
  return Object.assign(hash, { create, iterate, outputLen, blockLen });
}

export const md5 = compiled("md5", 16, 64);
export const sha1 = compiled("sha1", 20, 64);
export const sha224 = compiled("sha256", 28, 64);
export const sha256 = compiled("sha256", 32, 64);
export const sha384 = compiled("sha512", 48, 128);
export const sha512 = compiled("sha512", 64, 128);

export function pbkdf2(hash, password, salt, { c, dkLen }) {
  if (![c - 1, dkLen].every((count) => Number.isInteger(count) && count >= 0 && count < 2 ** 31 - 1))
    throw withCode(
      new RangeError('The value of "iterations" or "keylen" is out of range'),
      "ERR_OUT_OF_RANGE",
    );
  if (!hash.iterate) return interpretedPbkdf2(hash, password, salt, { c, dkLen });
  const key = new Uint8Array(dkLen);
  const salted = new Uint8Array(salt.length + 4);
  salted.set(salt);
  for (let [at, block] = [0, 1]; at < dkLen; at += hash.outputLen, block++) {
    new DataView(salted.buffer).setUint32(salt.length, block);
    const sum = hmac(hash, password, salted);
    if (c > 1) hash.iterate(password, sum, c - 1);
    key.set(sum.subarray(0, dkLen - at), at);
  }
  return key;
}

export function scrypt(password, salt, { N, r, p, dkLen, maxmem }) {
  const [mixedBytes, allBytes] = [128 * r * p, 128 * r * (p + N + 2)];
  const isValid = [N - 1, r, p].every((count) => Number.isInteger(count) && count > 0) && !(N & (N - 1));
  if (!isValid || allBytes > maxmem)
    throw withCode(new RangeError("Invalid scrypt params"), "ERR_CRYPTO_INVALID_SCRYPT_PARAMS");
  const work = new Uint8Array(allBytes + 64);
  work.set(pbkdf2(sha256, password, salt, { c: 1, dkLen: mixedBytes }));
  load("scrypt");
  engine.memcpy(layouts.scrypt.pointerAt, new Uint8Array(Uint32Array.of(engine.address(work)).buffer), 4);
  engine.scrypt_scrypt(r, N, p);
  return pbkdf2(sha256, password, work.subarray(0, mixedBytes), { c: 1, dkLen });
}
