export type { Answer, Approver, Question, Sink, TokenProvider, TokenRequest } from "./callbacks.js";
export { type ErrorKind, ToolError, WasmhostError } from "./errors.js";
export type {
  Change,
  Check,
  Confinement,
  Denial,
  DirEntry,
  OfferedTool,
  Output,
  Signature,
  Usage,
} from "./facts.js";
export { type ApplyOptions, type DescribeOptions, Host, type HostOptions, type LoadOptions } from "./host.js";
export type { Callbacks, RunOptions, SessionOptions } from "./options.js";
export { Policy, type PolicyLike, type PolicyObject, type PolicyParameters } from "./policy.js";
export type { Language, Program, ProgramLike } from "./program.js";
export type { Report, Step } from "./reports.js";
export type { Session, StepOptions } from "./session.js";
export { defaultHost, run, session, verifyLog } from "./shared.js";
export { type CallContext, type JsonSchema, type Tool, tool, type Tools } from "./tools.js";
