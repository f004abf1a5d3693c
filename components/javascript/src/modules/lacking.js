// What Node's modules export and the sandbox lacks. Importing one troubles nobody, and using it throws.

import { INSTEAD as KEYS } from "../crypto/signatures.js";
import { refusing } from "../errors.js";
import { NO_SOCKETS } from "../node/net.js";

const SERVERS = "the sandbox has no sockets; use fetch, or call the handler directly";
const PART = "the sandbox lacks this part of Node; do without it";

const RESOLVER = `lookup lookupService Resolver getDefaultResultOrder setDefaultResultOrder getServers setServers
  resolve resolve4 resolve6 resolveAny resolveCaa resolveCname resolveMx resolveNaptr resolveNs resolvePtr
  resolveSoa resolveSrv resolveTxt reverse`;
const INSPECTOR = "open close waitForDebugger Session";

/** By module: what to do instead, and the names. Packages extend and wrap these as they load. */
const REFUSED = {
  _http_common: [NO_SOCKETS, "HTTPParser"],
  _http_outgoing: [NO_SOCKETS, "OutgoingMessage"],
  _http_server: [SERVERS, "Server ServerResponse"],
  _tls_common: [NO_SOCKETS, "SecureContext createSecureContext"],
  _tls_wrap: [NO_SOCKETS, "TLSSocket Server createServer connect"],
  cluster: [
    "the sandbox has no sockets for workers to share; use child_process",
    "Worker setupPrimary setupMaster fork disconnect",
  ],
  dgram: [NO_SOCKETS, "createSocket Socket"],
  dns: [NO_SOCKETS, RESOLVER],
  "dns/promises": [NO_SOCKETS, RESOLVER],
  domain: [
    "the sandbox has no domains; use try and catch, or AsyncLocalStorage",
    "Domain createDomain create",
  ],
  http: [SERVERS, "createServer Server OutgoingMessage ServerResponse"],
  http2: [
    NO_SOCKETS,
    `connect createServer createSecureServer getDefaultSettings getPackedSettings getUnpackedSettings
    performServerHandshake Http2ServerRequest Http2ServerResponse`,
  ],
  https: [SERVERS, "createServer Server"],
  inspector: [PART, INSPECTOR],
  "inspector/promises": [PART, INSPECTOR],
  net: [NO_SOCKETS, "connect createConnection createServer Server"],
  os: [
    'the sandbox hides the machine; see budget() in the module "wasmhost"',
    "freemem totalmem loadavg networkInterfaces getPriority setPriority",
  ],
  "path/win32": [
    "the sandbox has only POSIX paths; use path itself",
    "resolve normalize join relative toNamespacedPath dirname basename extname format parse matchesGlob",
  ],
  repl: [PART, "start writer REPLServer Recoverable isValidSyntax"],
  sea: [PART, "getAsset getRawAsset getAssetAsBlob"],
  "test/reporters": [PART, "dot junit spec tap lcov"],
  tls: [
    NO_SOCKETS,
    `connect createServer getCiphers convertALPNProtocols checkServerIdentity createSecureContext SecureContext
    Server createSecurePair`,
  ],
  trace_events: [PART, "createTracing getEnabledCategories"],
  tty: ["the sandbox has no terminal; use process.stdin and process.stdout", "ReadStream WriteStream"],
  wasi: ['the sandbox runs WebAssembly as a sub-task; use runTask() in the module "wasmhost"', "WASI"],
  worker_threads: ["the sandbox has no threads; call the function directly", "Worker postMessageToThread"],
};

/** Packages look for these, and manage without. So only an `import` by name, which cannot look, finds one. */
const ABSENT = {
  assert: "CallTracker",
  "assert/strict": "CallTracker",
  buffer: "transcode resolveObjectURL",
  console: "context createTask dirxml profile profileEnd timeStamp",
  crypto: `checkPrime checkPrimeSync createDiffieHellmanGroup generatePrime generatePrimeSync getCiphers
    getCipherInfo getCurves getDiffieHellman generateKey generateKeySync privateEncrypt publicDecrypt setEngine
    setFips Certificate Cipher Cipheriv Decipher Decipheriv DiffieHellman DiffieHellmanGroup ECDH Sign Verify
    X509Certificate secureHeapUsed`,
  events: "EventEmitterAsyncResource",
  fs: "statfs statfsSync openAsBlob Dir",
  "fs/promises": "statfs lchmod",
  http: "setMaxIdleHTTPParsers",
  module: "syncBuiltinESMExports runMain register SourceMap",
  net: `BlockList SocketAddress getDefaultAutoSelectFamily setDefaultAutoSelectFamily
    getDefaultAutoSelectFamilyAttemptTimeout setDefaultAutoSelectFamilyAttemptTimeout`,
  path: "matchesGlob",
  "path/posix": "matchesGlob",
  perf_hooks: `Performance PerformanceEntry PerformanceMark PerformanceMeasure PerformanceObserver
    PerformanceObserverEntryList PerformanceResourceTiming monitorEventLoopDelay createHistogram`,
  process: `binding getActiveResourcesInfo loadEnvFile resourceUsage constrainedMemory availableMemory openStdin
    assert setUncaughtExceptionCaptureCallback abort initgroups setgroups setegid seteuid setgid setuid`,
  querystring: "unescapeBuffer",
  readline: "emitKeypressEvents",
  "readline/promises": "Readline",
  stream: "duplexPair",
  test: "run",
  timers: "active unenroll enroll",
  url: "Url resolveObject",
  util: "getSystemErrorMap log transferableAbortSignal transferableAbortController parseEnv MIMEType MIMEParams",
  "util/types": "isCryptoKey",
  v8: `cachedDataVersionTag getHeapCodeStatistics Serializer Deserializer DefaultSerializer DefaultDeserializer
    takeCoverage stopCoverage queryObjects setHeapSnapshotNearHeapLimit GCProfiler`,
  vm: "createScript measureMemory",
  worker_threads: `markAsUntransferable moveMessagePortToContext receiveMessageOnPort BroadcastChannel
    setEnvironmentData getEnvironmentData`,
  zlib: "crc32 Deflate Inflate Gzip Gunzip DeflateRaw InflateRaw Unzip BrotliCompress BrotliDecompress",
};

/** Adds to `modules`, which has each by its name. */
export function addRefused(modules) {
  for (const [name, [advice, names]] of Object.entries(REFUSED))
    Object.assign((modules[name] ??= {}), refusing(names, advice));
  return modules;
}

/** For the module `node:NAME`. */
export function absentFrom(specifier) {
  const name = specifier.replace(/^node:(sys$)?/, (_, isOldName) => (isOldName ? "util" : ""));
  return Object.hasOwn(ABSENT, name) ? refusing(ABSENT[name], name === "crypto" ? KEYS : PART) : {};
}
