export type ErrorKind =
  | "policy"
  | "program"
  | "not_installed"
  | "input"
  | "host"
  | "unsealed"
  | "tampered"
  | "ended"
  | "inactive_token"
  | "conflict"
  | "package"
  | "file";

/** Something that wasmhost could not do. Once a session has started, what goes wrong is in its report. */
export class WasmhostError extends Error {
  override name = "WasmhostError";
  readonly kind: ErrorKind;
  /** The repair, where one is known. */
  readonly help: string | undefined;
  /** Such as `ENOENT`, as `node:fs` names it, if a file is the cause. */
  readonly code: string | undefined;

  constructor(message: string, kind: ErrorKind, details: { help?: string; code?: string } = {}) {
    super(message);
    this.kind = kind;
    this.help = details.help;
    this.code = details.code;
  }
}

/** Throw it in a tool to tell the guest why. Of any other error, the guest learns only the class. */
export class ToolError extends Error {
  override name = "ToolError";
}

/** @internal */
export interface Failure {
  message: string;
  kind: string;
  help: string | null;
  code: string | null;
}

/** @internal */
export function readFailure({ message, kind, help, code }: Failure): WasmhostError {
  const snakeCase = kind.replace(/\B[A-Z]/g, "_$&").toLowerCase() as ErrorKind;
  return new WasmhostError(message, snakeCase, { help: help ?? undefined, code: code ?? undefined });
}
