// What sessions return.

import { camelCase, type Change, type Confinement, type Denial, type Output, type Usage } from "./facts.js";
import { cut, fate, summarise } from "./summary.js";

/** As the native library writes it. */
type Facts = Record<string, any>;

const SUMMARY_LIMIT = 16_000;

abstract class Account {
  /** As UTF-8, with U+FFFD for what is not. Empty if it was streamed. */
  readonly stdout: string;
  readonly stderr: string;
  readonly outputs: Output[];
  /** They may name what is hidden, so give a model the summary. */
  readonly denials: Denial[];
  readonly labels: string[];
  readonly exitCode: number | null;
  /** It ran to its end without an error or a failing status, and its changes met no conflict. */
  readonly succeeded: boolean;
  readonly #streams: Buffer[];
  readonly #told: Denial[];

  /** @internal */
  constructor(facts: Facts, streams: Buffer[]) {
    this.#streams = streams;
    this.#told = facts.told;
    this.stdout = this.stdoutBytes.toString();
    this.stderr = this.stderrBytes.toString();
    this.outputs = facts.outputs.map(({ mime, data }: { mime: Output["mime"]; data: string }) => ({
      mime,
      data: Buffer.from(data, mime.startsWith("image/") ? "base64" : "utf8"),
    }));
    this.denials = facts.denials;
    this.labels = facts.labels;
    this.exitCode = facts.exit_code;
    this.succeeded = facts.succeeded;
  }

  get stdoutBytes(): Buffer {
    return this.#streams[0]!;
  }

  get stderrBytes(): Buffer {
    return this.#streams[1]!;
  }

  /** @internal */
  protected summaryWith(value: string | null, notes: string[], limit: number): string {
    return summarise(this, this.#told, value, notes, limit);
  }
}

/** How a session went. */
export class Report extends Account {
  readonly session: string;
  readonly outcome: "exited" | "trapped" | "limit" | "cancelled" | "refused" | "failed";
  readonly limit: string | null;
  readonly message: string | null;
  readonly usage: Usage;
  readonly changes: Change[];
  readonly commit: "applied" | "held" | "discarded" | "conflict" | null;
  readonly isolation: Confinement;
  readonly warnings: string[];
  /** The path of its log. */
  readonly audit: string;
  /** What the function that `call` names returned. */
  readonly result: unknown;

  /** @internal */
  constructor(facts: Facts, streams: Buffer[]) {
    super(facts, streams);
    this.session = facts.session;
    this.outcome = facts.outcome;
    this.limit = facts.limit;
    this.message = facts.message;
    this.usage = camelCase(facts.usage);
    this.changes = facts.changes.map((change: object) => camelCase({ type: "file", ...change }));
    this.commit = facts.commit;
    this.isolation = camelCase(facts.isolation);
    this.warnings = facts.warnings;
    this.audit = facts.audit;
    this.result = facts.result;
  }

  /** Its output and its fate as text for a model, with each stream cut to `limit` characters. */
  summary(limit: number = SUMMARY_LIMIT): string {
    const { result } = this;
    const value = result === null || typeof result === "string" ? result : JSON.stringify(result);
    return this.summaryWith(value, fate(this), limit);
  }
}

/** How one step went. Only a shell's step has an `exitCode`. */
export class Step extends Account {
  /** Its last expression's value, if that is plain data. */
  readonly value: unknown;
  /** That value, as the language prints it. */
  readonly text: string | null;
  /** The exception that ended it. The session goes on. */
  readonly error: string | null;
  /** `limits.step` or `interrupt` cut it short. */
  readonly interrupted: boolean;
  /** Set if it ended the session. */
  readonly report: Report | null;

  /** @internal */
  constructor(facts: Facts, streams: Buffer[]) {
    super(facts, streams);
    this.value = facts.value;
    this.text = facts.text;
    this.error = facts.error;
    this.interrupted = facts.interrupted;
    this.report = facts.report && new Report(facts.report, streams);
  }

  /** Its output and value as text for a model, with each cut to `limit` characters. */
  summary(limit: number = SUMMARY_LIMIT): string {
    // A shell's error only repeats its status.
    const isUnprinted = this.interrupted || !(this.stderr || this.exitCode);
    const notes = [
      ...(this.error && isUnprinted ? [cut(this.error, limit)] : []),
      ...(this.exitCode ? [`exit code ${this.exitCode}`] : []),
      ...(this.report ? [...fate(this.report), "the session has ended"] : []),
    ];
    return this.summaryWith(this.text, notes, limit);
  }
}
