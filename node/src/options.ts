// The options of `run` and `session`, and what the native library takes for them.

import {
  type Approver,
  offerApprover,
  offerProvider,
  offerSink,
  type Sink,
  type TokenProvider,
} from "./callbacks.js";
import type { Caller } from "./caller.js";
import type { PolicyLike } from "./policy.js";
import type { Language } from "./program.js";
import { offerTool, type Tools } from "./tools.js";
import { toStrings } from "./values.js";

/** A session's tools and token providers add to its host's, and its approver replaces the host's. */
export interface Callbacks {
  tools?: Tools;
  /** Without one, whatever needs approval is refused. */
  approver?: Approver | "terminal";
  /** By name. */
  tokenProviders?: Readonly<Record<string, TokenProvider>>;
}

export interface SessionOptions extends Callbacks {
  /** By default nothing is granted. */
  policy?: PolicyLike;
  /** The default is Python. */
  language?: Language;
  /** What caused it, for the log. */
  trigger?: string;
  /** The caller's place in a trace, by W3C Trace Context. */
  traceparent?: string;
  /** The flow labels that it starts with. */
  labels?: Iterable<string>;
  onStdout?: Sink;
  onStderr?: Sink;
  /** Stops the guest, and applies nothing. */
  signal?: AbortSignal;
}

export interface RunOptions extends SessionOptions {
  args?: Iterable<string>;
  stdin?: string | Uint8Array;
  /** A component's tool or export, to call with `input` in place of its main. */
  call?: string;
  input?: Readonly<Record<string, unknown>>;
}

/** @internal */
export const CALLBACKS = ["tools", "approver", "tokenProviders"] as const;
/** @internal */
export const SESSION_OPTIONS = [
  "policy",
  "language",
  "trigger",
  "traceparent",
  "labels",
  ...CALLBACKS,
  "onStdout",
  "onStderr",
  "signal",
] as const;
/** @internal */
export const RUN_OPTIONS = [...SESSION_OPTIONS, "args", "stdin", "call", "input"] as const;

/** @internal */
export function toTask(options: RunOptions, defaults: Callbacks, caller: Caller): object {
  const { call, input, onStdout, onStderr, approver = defaults.approver } = options;
  if (input !== undefined && call === undefined) {
    throw new TypeError("`input` is for the function that `call` names; for standard input, use `stdin`");
  }
  const tools = byName("tools", defaults.tools, options.tools);
  const providers = byName("tokenProviders", defaults.tokenProviders, options.tokenProviders);
  return {
    args: toStrings("args", options.args),
    call: call === undefined ? undefined : [call, input ?? {}],
    trigger: options.trigger,
    traceparent: options.traceparent,
    labels: toStrings("labels", options.labels),
    tools: tools.map(([name, tool]) => offerTool(name, tool, caller)),
    approver: approver && offerApprover(approver, caller),
    tokenProviders: providers.map(([name, provider]) => offerProvider(name, provider, caller)),
    onStdout: onStdout && offerSink("onStdout", onStdout, caller),
    onStderr: onStderr && offerSink("onStderr", onStderr, caller),
  };
}

function byName<T>(what: string, ...layers: (Readonly<Record<string, T>> | undefined)[]): [string, T][] {
  if (layers.some((layer) => layer && Symbol.iterator in Object(layer))) {
    throw new TypeError(`${what} is an object that has each under its name`);
  }
  return Object.entries(Object.assign({}, ...layers));
}
