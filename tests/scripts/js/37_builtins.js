// Every module of Node 20 can be imported, and the parts that packages lean on work.
import { createRequire, builtinModules, isBuiltin } from "node:module";
import { channel, tracingChannel } from "node:diagnostics_channel";
import { createHmac, createSecretKey, getCiphers, randomFillSync } from "node:crypto";
import { ChildProcess } from "node:child_process";
import { EventEmitterAsyncResource } from "node:events";
import fs, { statfsSync } from "node:fs";
import { connect, constants } from "node:http2";
import { Socket, isIP } from "node:net";
import os from "node:os";
import Stream from "node:stream";
import { domainToASCII, domainToUnicode } from "node:url";
import util, { MIMEType } from "node:util";
import { MessageChannel } from "node:worker_threads";

const require = createRequire(import.meta.url);
const names = `_http_agent _http_client _http_common _http_incoming _http_outgoing _http_server _stream_duplex _stream_passthrough
  _stream_readable _stream_transform _stream_wrap _stream_writable _tls_common _tls_wrap assert assert/strict async_hooks buffer child_process
  cluster console constants crypto dgram diagnostics_channel dns dns/promises domain events fs fs/promises http http2 https inspector
  inspector/promises module net os path path/posix path/win32 perf_hooks process punycode querystring readline readline/promises repl stream
  stream/consumers stream/promises stream/web string_decoder sys timers timers/promises tls trace_events tty url util util/types v8 vm wasi
  worker_threads zlib`.split(/\s+/);
for (const name of [...names, "node:sea", "node:test", "node:test/reporters"]) {
  if ((await import(name)).default !== require(name) || !isBuiltin(name)) console.log("differs:", name);
}
console.log(names.every((name) => builtinModules.includes(name)), isBuiltin("test"));
console.log([getCiphers, ChildProcess, EventEmitterAsyncResource, statfsSync, connect, MIMEType].map((each) => typeof each).join());
console.log(constants.HTTP2_HEADER_PATH, os.constants.signals.SIGTERM, os.constants.errno.ECONNREFUSED, util.getSystemErrorName(-2));
console.log(["10.0.0.1", "::1", "::ffff:1.2.3.4", "01.2.3.4", "1:2", "a"].map(isIP).join(), new Socket() instanceof Stream.Duplex);
console.log(domainToASCII("bücher.test"), domainToUnicode("xn--bcher-kva.test"));
console.log(Stream.name, "_readableState" in new Stream(), Stream.Readable.prototype instanceof Stream);
const key = createSecretKey("key", "utf8");
console.log(key.type, key.symmetricKeySize, createHmac("sha1", key).update("a").digest("hex"), randomFillSync(Buffer.alloc(20), 2, 16).readUInt16BE(18));

const { O_CREAT, O_EXCL, O_RDWR } = fs.constants;
const fd = fs.openSync("made", O_CREAT | O_EXCL | O_RDWR);
fs.writevSync(fd, [Buffer.from("a"), Buffer.from("b")]);
fs.futimesSync(fd, 1, 2);
fs.closeSync(fd);
console.log(fs.statSync("made").mtimeMs, fs.readFileSync(fs.realpathSync.native("made"), "utf8"));

channel("news").subscribe((message, name) => console.log(name, message));
channel("news").publish(1);
const traced = tracingChannel("work");
traced.subscribe(Object.fromEntries(["start", "end", "asyncStart", "asyncEnd", "error"].map((event) => [event, ({ result }) => console.log(event, result)])));
console.log(await traced.tracePromise(async () => 7));

const { port1, port2 } = new MessageChannel();
port1.postMessage({ a: [1] });
console.log(await new Promise((resolve) => port2.once("message", resolve)));
port1.close();

const { prepareStackTrace } = Error;
Error.prepareStackTrace = (_, [site]) => [site.isEval(), site.getLineNumber() > 50];
console.log(new Error().stack);
Error.prepareStackTrace = prepareStackTrace;
