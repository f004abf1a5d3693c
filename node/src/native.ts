// The functions of `../native`. A string that is no name is JSON, and a number that is returned is a job.

import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { readFailure } from "./errors.js";

export type Handle<Of extends string> = { readonly handleOf: Of };

export interface Message {
  json: string;
  /** `null` for one that is empty. */
  buffers: (Buffer | null)[];
  handle?: unknown;
}

interface Native {
  listen(wake: () => void): void;
  next(milliseconds: number): Message | null;
  answer(request: number, answer: string): void;
  cancel(job: number): void;
  policy(source: string, parameters: string): Handle<"policy">;
  showPolicy(policy: Handle<"policy">): string;
  host(settings: string, ceiling: Handle<"policy"> | undefined): Handle<"host">;
  auditKey(host: Handle<"host">): string;
  verifyToken(host: Handle<"host">, jwtAndAudience: string): string;
  verifyLog(pathAndKey: string): number;
  hostJob(
    host: Handle<"host">,
    request: string,
    policy: Handle<"policy"> | undefined,
    program: Handle<"program"> | undefined,
    bytes: Buffer | undefined,
  ): number;
  sessionJob(session: Handle<"session">, request: string, bytes: Buffer | undefined): number;
  interrupt(session: Handle<"session">): void;
  installedAs(file: string): void;
  command(args: string[]): number;
}

type AnyFunction = (...args: unknown[]) => unknown;

const file = fileURLToPath(new URL("../wasmhost.node", import.meta.url));
const library: Record<string, AnyFunction> = createRequire(import.meta.url)(file);

export const native = Object.fromEntries(
  Object.entries(library).map(([name, call]) => [name, withTypedErrors(call)]),
) as unknown as Native;
native.installedAs(file);

function withTypedErrors(call: AnyFunction): AnyFunction {
  return (...args) => {
    try {
      return call(...args);
    } catch (error) {
      const { message } = error as Error;
      throw message.startsWith("{") ? readFailure(JSON.parse(message)) : error;
    }
  };
}
