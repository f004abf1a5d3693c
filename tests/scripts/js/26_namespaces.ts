import { writeFileSync, chmodSync, statSync } from "fs";

namespace Geo { export const origin = { x: 0 }; const hidden = `${2}`; export function far(): string { return hidden; } export interface P { x: number } }
namespace Geo {
  export namespace Deep { export enum Kind { A } }
}
async function main(): Promise<void> {
  const point: Geo.P = Geo.origin;
  console.log(point, Geo.far(), Geo.Deep.Kind.A, new Date(0).toLocaleDateString("sv-SE"));
  writeFileSync("run.sh", "");
  chmodSync("run.sh", 0o600);
  console.log(statSync("run.sh").mode.toString(8));
  const key = await crypto.subtle.importKey("raw", new Uint8Array(16), "AES-GCM", false, ["encrypt"]);
  console.log(Buffer.from(await crypto.subtle.encrypt({ name: "AES-GCM", iv: new Uint8Array(12) }, key, Buffer.from("hi"))).toString("hex"));
  console.log(await new Response(new Blob(["zip"]).stream().pipeThrough(new CompressionStream("gzip")).pipeThrough(new DecompressionStream("gzip"))).text());
}
main();
