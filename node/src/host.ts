/// <reference lib="esnext.disposable" preserve="true" />

import { Caller } from "./caller.js";
import { cancelOn, type Outcome, settle, withdrawAll } from "./events.js";
import { cancelAtExit, closeAtExit } from "./exit.js";
import { camelCase, type Check, readCheck, type Signature } from "./facts.js";
import { type Handle, native } from "./native.js";
import {
  CALLBACKS,
  type Callbacks,
  RUN_OPTIONS,
  type RunOptions,
  SESSION_OPTIONS,
  type SessionOptions,
  toTask,
} from "./options.js";
import { type Policy, type PolicyLike, toPolicy } from "./policy.js";
import { type Language, Program, type ProgramLike, toSource } from "./program.js";
import { Report } from "./reports.js";
import { Session } from "./session.js";
import { requireKnown, toBytes, toJson, toPath, toStrings, toText } from "./values.js";

export interface HostOptions extends Callbacks {
  /** For logs, keys and compiled code. The default is `$WASMHOST_HOME`, or the platform's directories. */
  home?: string | URL;
  /** A directory of interpreters. The default is `$WASMHOST_RUNTIMES`, or the package's own. */
  runtimes?: string | URL;
  /** Overrides the environment's, and "" means none. */
  proxy?: string;
  /** PEM files of further authorities to trust. */
  rootCertificates?: readonly (string | URL)[];
  /** Whether each guest runs in a confined process. The default is `$WASMHOST_ISOLATION`, or "off". */
  isolation?: "off" | "auto" | "required" | "gvisor" | "microvm";
  /** A session that would lack one of these protections is refused. */
  require?: Iterable<string>;
  /** Any policy that grants more than this one is refused. */
  ceiling?: PolicyLike;
}

export interface LoadOptions {
  /** Of a string. The default is Python. */
  language?: Language;
  /** Of bytes, as a file's name. It says whether they are a script. */
  name?: string;
  signal?: AbortSignal;
}

export type DescribeOptions = Pick<SessionOptions, "tools" | "tokenProviders" | "signal">;

export interface ApplyOptions {
  /** Takes the changes at these paths, and holds the rest. */
  only?: Iterable<string>;
}

interface Operands {
  policy?: Policy;
  program?: Program;
  bytes?: Buffer;
  caller?: Caller;
  signal?: AbortSignal;
}

const SETTINGS = [
  "home",
  "runtimes",
  "proxy",
  "rootCertificates",
  "isolation",
  "require",
  "ceiling",
] as const;

/** Loads programs and runs them, any number at once. Make one for each process. */
export class Host implements AsyncDisposable {
  readonly #handle: Handle<"host">;
  readonly #defaults: Callbacks;

  constructor(options: HostOptions = {}) {
    requireKnown(options, [...SETTINGS, ...CALLBACKS]);
    const { home, runtimes, proxy, rootCertificates = [], isolation, ceiling } = options;
    const settings = {
      home: home === undefined ? undefined : toPath("home", home),
      runtimes: runtimes === undefined ? undefined : toPath("runtimes", runtimes),
      proxy,
      rootCertificates: rootCertificates.map((file) => toPath("each of rootCertificates", file)),
      isolation,
      require: toStrings("require", options.require),
    };
    this.#handle = native.host(
      toJson(settings),
      ceiling === undefined ? undefined : toPolicy(ceiling).handle,
    );
    this.#defaults = { ...options };
    closeAtExit(this.#handle);
  }

  /**
   * Runs `program` in a fresh sandbox. A `WasmhostError` means that nothing ran.
   *
   * If `signal` stops it, this rejects with the signal's reason once its tokens are revoked.
   */
  async run(program: ProgramLike, options: RunOptions = {}): Promise<Report> {
    requireKnown(options, RUN_OPTIONS);
    const { language, signal, stdin = "" } = options;
    const [policy, caller, bytes] = [toPolicy(options.policy), new Caller(), toBytes("stdin", stdin)];
    const run = toTask(options, this.#defaults, caller);
    const operands = {
      policy,
      program: await this.load(program, { language, signal }),
      bytes,
      caller,
      signal,
    };
    const [job, outcome] = this.#start<object>({ run }, operands);
    const { value, buffers } = await outcome.finally(() => withdrawAll(job));
    const report = new Report(value, buffers);
    // A signal that came too late has stopped nothing, and must not hide a commit.
    if (report.outcome === "cancelled") signal?.throwIfAborted();
    return report;
  }

  /** Opens a session of several steps. Its `signal` can cancel it for as long as it lives. */
  session(options: SessionOptions = {}): Promise<Session> {
    return this.#open(options, null);
  }

  /**
   * Opens one with the variables, staged files and labels that `session` had after its last whole step.
   *
   * That must have been recorded, and its host may have been killed since. Of its policy, only the limits may
   * differ. See `Session.fork`.
   */
  async resume(session: string, options: SessionOptions): Promise<Session> {
    return this.#open(options, toText("a session's id", session));
  }

  async #open(options: SessionOptions, origin: string | null): Promise<Session> {
    requireKnown(options, SESSION_OPTIONS);
    const { language = "python", signal, tools, tokenProviders } = options;
    const [policy, caller] = [toPolicy(options.policy), new Caller()];
    const open = [toTask(options, this.#defaults, caller), origin];
    const program = new Program(await this.#ask({ load: { interpreter: language } }, { signal }));
    const [job, opening] = this.#start<string>({ open }, { policy, program, caller, signal });
    const describe = (): Promise<string> => this.describe(policy, { tools, tokenProviders, signal });
    const fork = (id: string): Promise<Session> => this.#open({ ...options, policy }, id);
    const session = new Session(await opening, { job, caller, signal, describe, fork });
    if (signal?.aborted) await session.cancel();
    signal?.throwIfAborted();
    return session;
  }

  /** Compiles once what is to run many times. */
  async load(program: ProgramLike, options: LoadOptions = {}): Promise<Program> {
    requireKnown(options, ["language", "name", "signal"]);
    if (program instanceof Program) return program;
    const { language = "python", name = "main.wasm", signal } = options;
    const [load, bytes] = toSource(program, language, name);
    return new Program(await this.#ask({ load }, { bytes, signal }));
  }

  /** What `call` can call in a component. */
  async functions(program: ProgramLike): Promise<Signature[]> {
    const { value } = await this.#ask<object[]>("functions", { program: await this.load(program) });
    return value.map(camelCase<Signature>);
  }

  /** The tools that a guest could call under `policy`. Its MCP servers are asked for theirs. */
  async tools(policy: PolicyLike, options: DescribeOptions = {}): Promise<Signature[]> {
    return (await this.#survey(policy, options)).tools.map(camelCase<Signature>);
  }

  /** What `policy` grants, in words for a model, with a signature for each of `tools` and the commands. */
  async describe(policy: PolicyLike, options: DescribeOptions = {}): Promise<string> {
    return (await this.#survey(policy, options)).description;
  }

  /** What `policy` grants, and what is risky. No guest runs. */
  async check(policy: PolicyLike, program?: ProgramLike): Promise<Check> {
    const loaded = program === undefined ? undefined : await this.load(program);
    const operands = { policy: toPolicy(policy), program: loaded };
    return readCheck((await this.#ask<[Check, string]>("check", operands)).value);
  }

  /** Fetches the packages that `policy` declares, and builds any native ones, which a session never does. */
  async buildPackages(policy: PolicyLike, options: { signal?: AbortSignal } = {}): Promise<void> {
    requireKnown(options, ["signal"]);
    await this.#ask("buildPackages", { policy: toPolicy(policy), signal: options.signal });
  }

  /** A session's file changes, as a patch that `git apply` accepts. */
  async diff(session: string): Promise<Buffer> {
    return (await this.#ask({ diff: { session } })).buffers[0]!;
  }

  /** Applies held changes: all of them, or none. */
  async apply(session: string, options: ApplyOptions = {}): Promise<void> {
    requireKnown(options, ["only"]);
    await this.#ask({ apply: choose(session, options) });
  }

  /** Commits held changes to a new branch, leaves the checkout alone, and returns the commit's id. */
  async commitToBranch(
    session: string,
    branch: string,
    options: ApplyOptions & { message?: string } = {},
  ): Promise<string> {
    requireKnown(options, ["only", "message"]);
    const commitToBranch = [choose(session, options), branch, options.message];
    return (await this.#ask<string>({ commitToBranch })).value;
  }

  /** Deletes held changes. */
  async discard(session: string): Promise<void> {
    await this.#ask({ discard: { session } });
  }

  /** The claims of a minted token. Throws unless it is active. */
  verifyToken(jwt: string, audience: string): Record<string, unknown> {
    return JSON.parse(native.verifyToken(this.#handle, toJson([jwt, audience])));
  }

  /** The public key that verifies this host's logs, as PEM. */
  get auditKey(): string {
    return native.auditKey(this.#handle);
  }

  /** Cancels every session, now and later, and waits until each has revoked its tokens and sealed its log. */
  async close(): Promise<void> {
    await this.#ask("close");
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #survey(policy: PolicyLike, options: DescribeOptions): Promise<Survey> {
    requireKnown(options, ["tools", "tokenProviders", "signal"]);
    const caller = new Caller();
    const operands = { policy: toPolicy(policy), caller, signal: options.signal };
    return (await this.#ask<Survey>({ tools: toTask(options, this.#defaults, caller) }, operands)).value;
  }

  #ask<T>(request: unknown, operands: Operands = {}): Promise<Outcome<T>> {
    return this.#start<T>(request, operands)[1];
  }

  #start<T>(request: unknown, operands: Operands): [job: number, outcome: Promise<Outcome<T>>] {
    const { policy, program, bytes, caller, signal } = operands;
    signal?.throwIfAborted();
    const job = native.hostJob(this.#handle, toJson(request), policy?.handle, program?.handle, bytes);
    const outcome = settle<T>(job, caller).catch((error: unknown) => {
      throw signal?.aborted ? signal.reason : error;
    });
    const stopWatching = cancelOn(signal, job);
    if (!caller) return [job, outcome.finally(stopWatching)];
    caller.onRelease(stopWatching);
    caller.onRelease(cancelAtExit(job, this.#handle));
    return [job, outcome];
  }
}

interface Survey {
  tools: object[];
  description: string;
}

function choose(session: string, { only }: ApplyOptions): object {
  return { session, only: only === undefined ? undefined : toStrings("only", only) };
}
