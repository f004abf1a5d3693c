// Keys and signatures for Ed25519 and for ECDSA on P-256.

import { unsupported, withCode } from "../errors.js";
import { shielded } from "../interrupt.js";
import { fillRandom } from "../native.js";
import { Buffer, encoded, toBuffer } from "../node/buffer.js";
import { hashNamed } from "../web/crypto.js";

export const INSTEAD =
  "the sandbox's public-key cryptography is signing with Ed25519 or P-256; use one of those, or HMAC";
const SECRET_BYTES = 32;

/** The DER of a key is fixed but for the key itself, so `spki` and `pkcs8` are what comes before that. */
const KINDS = {
  ed25519: {
    // Loaded on first use, because each curve works out tables.
    curve: () => shielded(() => require("@noble/curves/ed25519.js")).ed25519,
    spki: "302a300506032b6570032100",
    pkcs8: "302e020100300506032b657004220420",
  },
  ec: {
    curve: () => shielded(() => require("@noble/curves/nist.js")).p256,
    spki: "3059301306072a8648ce3d020106082a8648ce3d030107034200",
    pkcs8: "308187020100301306072a8648ce3d020106082a8648ce3d030107046d306b0201010420",
    beforePoint: "a144034200",
  },
};
const material = new WeakMap();

export class KeyObject {
  constructor(type, kind, bytes) {
    material.set(this, { type, kind, bytes: Uint8Array.from(bytes) });
  }

  get type() {
    return material.get(this).type;
  }

  get asymmetricKeyType() {
    return material.get(this).kind;
  }

  get asymmetricKeyDetails() {
    return this.asymmetricKeyType === "ec" ? { namedCurve: "prime256v1" } : {};
  }

  get symmetricKeySize() {
    return this.type === "secret" ? material.get(this).bytes.length : undefined;
  }

  equals(other) {
    return derOf(this).equals(derOf(other));
  }

  export({ type, format, cipher } = {}) {
    if (this.type === "secret" && format !== "jwk") return derOf(this);
    if (cipher || !["pem", "der"].includes(format) || type !== (this.type === "public" ? "spki" : "pkcs8"))
      throw unsupported("the sandbox exports keys unencrypted, as PEM or DER; use the type spki or pkcs8");
    if (format === "der") return derOf(this);
    const label = `${this.type.toUpperCase()} KEY-----\n`;
    return `-----BEGIN ${label}${derOf(this)
      .toString("base64")
      .replace(/.{1,64}/g, "$&\n")}-----END ${label}`;
  }
}

function derOf(key) {
  const { type, kind, bytes } = material.get(key);
  if (type === "secret") return Buffer.from(bytes);
  const { spki, pkcs8, beforePoint } = KINDS[kind];
  if (type === "public") return Buffer.from(spki + bytes.toHex(), "hex");
  const point = beforePoint ? beforePoint + material.get(createPublicKey(key)).bytes.toHex() : "";
  return Buffer.from(pkcs8 + bytes.toHex() + point, "hex");
}

function readKey(given) {
  const key = given?.key ?? given;
  if (key instanceof KeyObject && key.type !== "secret") return key;
  const pem = /-----BEGIN [^-]*-----([^-]*)/.exec(key);
  const der = pem ? Buffer.from(pem[1], "base64") : given.format === "der" && toBuffer(key, given.encoding);
  const hex = der ? der.toString("hex") : "";
  for (const [kind, { spki, pkcs8 }] of Object.entries(KINDS)) {
    if (hex.startsWith(spki)) return new KeyObject("public", kind, der.subarray(spki.length / 2));
    if (hex.startsWith(pkcs8))
      return new KeyObject("private", kind, der.subarray(pkcs8.length / 2).subarray(0, SECRET_BYTES));
  }
  throw unsupported(`cannot read this key as SPKI or PKCS #8: ${INSTEAD}`);
}

export function createPrivateKey(given) {
  const key = readKey(given);
  if (key.type === "private") return key;
  throw withCode(
    new TypeError("Invalid key object type public, expected private."),
    "ERR_CRYPTO_INVALID_KEY_OBJECT_TYPE",
  );
}

export function createPublicKey(given) {
  const key = readKey(given);
  const { type, kind, bytes } = material.get(key);
  return type === "public"
    ? key
    : new KeyObject("public", kind, KINDS[kind].curve().getPublicKey(bytes, false));
}

export function generateKeyPairSync(kind, { namedCurve, publicKeyEncoding, privateKeyEncoding } = {}) {
  if (kind !== "ed25519" && !(kind === "ec" && ["P-256", "prime256v1"].includes(namedCurve)))
    throw unsupported(`${namedCurve ?? kind}: ${INSTEAD}`);
  const curve = KINDS[kind].curve();
  const { secretKey } = curve.keygen(fillRandom(new Uint8Array(curve.lengths.seed)));
  const key = new KeyObject("private", kind, secretKey);
  const inForm = (made, encoding) => (encoding ? made.export(encoding) : made);
  return {
    publicKey: inForm(createPublicKey(key), publicKeyEncoding),
    privateKey: inForm(key, privateKeyEncoding),
  };
}

/** The curve, and the message, key and options as it takes them. */
function prepare(algorithm, data, key, { dsaEncoding }) {
  const { kind, bytes } = material.get(key);
  const message = Uint8Array.from(toBuffer(data));
  if (kind === "ed25519") {
    if (algorithm) throw withCode(new Error("Ed25519 takes no digest"), "ERR_OSSL_INVALID_DIGEST");
    return [KINDS[kind].curve(), message, bytes, { zip215: false }];
  }
  const digest = hashNamed((algorithm ?? "sha256").replace(/^RSA-/i, ""))(message);
  const format = dsaEncoding === "ieee-p1363" ? "compact" : "der";
  return [KINDS[kind].curve(), digest, bytes, { prehash: false, lowS: false, format }];
}

export function sign(algorithm, data, key) {
  const [curve, message, secret, options] = prepare(algorithm, data, createPrivateKey(key), key);
  return toBuffer("format" in options ? curve.sign(message, secret, options) : curve.sign(message, secret));
}

export function verify(algorithm, data, key, signature) {
  const [curve, ...rest] = prepare(algorithm, data, createPublicKey(key), key);
  const bytes = Uint8Array.from(toBuffer(signature));
  try {
    return curve.verify(bytes, ...rest);
  } catch {
    // It throws for a signature of the wrong shape.
    return false;
  }
}

/** For both `createSign` and `createVerify`. */
export function createSigner(algorithm) {
  const chunks = [];
  function update(data, encoding) {
    if (data !== undefined) chunks.push(Buffer.from(toBuffer(data, encoding)));
    return this;
  }
  return {
    update,
    write: update,
    end: update,
    sign: (key, encoding) => encoded(sign(algorithm, Buffer.concat(chunks), key), encoding),
    verify: (key, signature, encoding) =>
      verify(algorithm, Buffer.concat(chunks), key, toBuffer(signature, encoding)),
  };
}
