// Approvers, token providers and sinks of output.

import type { Caller } from "./caller.js";
import type { CallContext } from "./tools.js";
import { requireFunction, requireKnown, toText } from "./values.js";

/** Something that waits for a person's yes. Its fields hold the guest's own text. */
export interface Question {
  kind: "start" | "request" | "tool" | "commit" | "install";
  session: string;
  program: string;
  trigger: string | null;
  summary: string;
  reason: string;
  /** What the answer "session" would allow too. */
  scope: string | null;
  labels: string[];
  details: Record<string, unknown>;
  /** All of it, safe to print on a terminal. */
  text: string;
}

/** Only `true`, "once" and "session" are a yes. */
export type Answer = boolean | "no" | "once" | "session";
export type Approver = (question: Question, context: CallContext) => Answer | PromiseLike<Answer>;

/** The token `name` of a policy, for one session. */
export interface TokenRequest {
  name: string;
  session: string;
  trigger: string | null;
}

/** Issues the tokens of policies that name it as their `provider`. */
export interface TokenProvider {
  issue(request: TokenRequest, context: CallContext): string | PromiseLike<string>;
  /** Gets the secret when the session ends. */
  revoke?(secret: string): unknown;
}

/** Gets text as it is written. If it returns a promise, the guest waits for that. */
export type Sink = (text: string) => unknown;

/** @internal */
export function offerApprover(approver: Approver | "terminal", caller: Caller): unknown {
  if (approver === "terminal") return approver;
  requireFunction('an approver that is not "terminal"', approver);
  const number = caller.add({
    what: "the approver",
    call: (payload, signal) => approver(readQuestion(payload), { signal }),
    // The "n" that someone typed is truthy too.
    encode: (answer) =>
      answer === true ? "once" : answer === "once" || answer === "session" ? answer : "no",
  });
  return { function: number };
}

/** @internal */
export function offerProvider(name: string, provider: TokenProvider, caller: Caller): object {
  const what = `the token provider ${name}`;
  requireFunction(`\`issue\` of ${what}`, provider.issue);
  // An instance of a class may have fields of its own.
  if (provider.constructor === Object) requireKnown(provider, ["issue", "revoke"]);
  const issue = caller.add({
    what,
    call: (payload, signal) => provider.issue(JSON.parse(payload.toString()), { signal }),
    encode: (secret) => toText("a token", secret as string),
  });
  if (provider.revoke === undefined) return { name, issue };
  requireFunction(`\`revoke\` of ${what}`, provider.revoke);
  const revoke = caller.add({
    what,
    call: (secret) => provider.revoke?.(secret.toString()),
    runsAtExit: true,
  });
  return { name, issue, revoke };
}

/** @internal */
export function offerSink(what: string, sink: Sink, caller: Caller): number {
  requireFunction(what, sink);
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const call = (chunk: Buffer): unknown => {
    const text = decoder.decode(chunk, { stream: true });
    return text && sink(text);
  };
  return caller.add({ what, call, runsAtExit: true });
}

function readQuestion(payload: Buffer): Question {
  const [facts, text] = JSON.parse(payload.toString());
  const { kind, session, program, trigger, summary, reason, scope, labels, ...details } = facts;
  return { kind, session, program, trigger, summary, reason, scope, labels, details, text };
}
