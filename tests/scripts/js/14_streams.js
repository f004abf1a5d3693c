import fs from "node:fs";
import readline from "node:readline";
import { PassThrough, Readable, Transform, Writable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import zlib from "node:zlib";

const upper = new Transform({ transform(chunk, _, done) { done(null, String(chunk).toUpperCase()); } });
await pipeline(Readable.from(["a,1\n", "b,2\r\n", "é,3"]), upper, zlib.createGzip(), fs.createWriteStream("rows.gz"));
for await (const line of readline.createInterface({ input: fs.createReadStream("rows.gz").pipe(zlib.createGunzip()), crlfDelay: Infinity })) console.log(line.split(","));
console.log(await Readable.from([1, 2, 3, 4]).filter((n) => n % 2).map((n) => n * 10).toArray());
const sink = new Writable({ objectMode: true, highWaterMark: 1, write(item, _, done) { console.log(item); setTimeout(done, 1); } });
await pipeline(async function* () { yield { n: 1 }; yield { n: 2 }; }, sink);
const log = fs.createWriteStream("log.txt", { flags: "a" });
log.write("one\n"); log.end("two\n");
await finished(log);
await pipeline(fs.createReadStream("absent"), new PassThrough()).catch((error) => console.log(error.code));
const web = new Blob(["xy"]).stream().pipeThrough(new TextDecoderStream());
for await (const text of web) console.log(text);
fs.createReadStream("log.txt").pipe(process.stdout);
