// A report as text for a model.

import type { Denial } from "./facts.js";
import type { Report } from "./reports.js";

export function summarise(
  { stdout, stderr, outputs }: Pick<Report, "stdout" | "stderr" | "outputs">,
  denials: Denial[],
  value: string | null,
  notes: string[],
  limit: number,
): string {
  const shown = outputs.slice(0, 20);
  const tables = shown.filter(({ mime }) => mime === "text/csv").length;
  const displayed = shown.map(({ mime, data }) =>
    mime === "text/csv" ? cut(data.toString(), limit / tables) : `[displayed ${mime}]`,
  );
  const refused = denials
    .slice(0, 10)
    .map(({ target, reason }) => `denied by the policy: ${target.slice(0, 200)}: ${reason.slice(0, 400)}`);
  const parts = [stdout, value ?? "", stderr && `[stderr]\n${stderr}`, ...displayed].filter(Boolean);
  const lines = [
    ...parts.map((part) => cut(part, limit).replace(/\n$/, "")),
    ...[...refused, ...notes].map((note) => `[${note}]`),
  ];
  // A cut may fall inside a character, and some models' APIs refuse half of one.
  return lines.join("\n").toWellFormed() || "[it succeeded, and printed nothing]";
}

export function fate({ exitCode, message, outcome, commit, changes }: Report): string[] {
  const paths = changes.slice(0, 10).map(({ kind, path }) => `${kind} ${path.slice(0, 200)}`);
  return [
    ...(exitCode ? [`exit code ${exitCode}`] : []),
    ...(message ? [`${outcome}: ${message.slice(0, 2000)}`] : []),
    ...(commit ? [`file changes ${commit}: ${paths.join(", ")}${changes.length > 10 ? ", …" : ""}`] : []),
  ];
}

/** Keeps the start and the end, where a traceback is. */
export function cut(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const half = Math.floor(limit / 2);
  const gap = `[… ${text.length - 2 * half} characters left out …]`;
  return `${text.slice(0, half)}\n${gap}\n${text.slice(text.length - half)}`;
}
