// The flags of `node`.

/** A mistake on the command line, for which Node exits with 9. */
export class UsageError extends Error {}

export const USAGE = `Usage: node [flags] [script | -e code | -] [arguments]

  -e, --eval CODE           run the code
  -p, --print CODE          run the code, and print its value
  -c, --check               check the syntax, and run nothing
  -r, --require MODULE      load a CommonJS module first
  --import MODULE           load an ES module first
  --input-type TYPE         module or commonjs, for -e and stdin
  --env-file FILE           read variables from a file; also --env-file-if-exists
  --test [PATHS]            run tests; also --test-name-pattern and --test-timeout
  -v, --version             print the version

This is the sandbox's own node. It runs TypeScript as it is.
`;

const SHORT = { "-c": "--check", "-e": "--eval", "-h": "--help", "-p": "--print", "-r": "--require" };
Object.assign(SHORT, { "-C": "--conditions", "-i": "--interactive", "-v": "--version" });

const names = (text) => text.split(/\s+/).map((name) => `--${name}`);
const SWITCHES = names("check help print test version no-warnings experimental-strip-types");
const WITH_VALUE = names(`eval require import input-type env-file env-file-if-exists title test-name-pattern
  test-timeout test-concurrency test-reporter unhandled-rejections disable-warning dns-result-order`);
/** These tune V8, add to messages, or turn on what is always on here. */
const HARMLESS = names(`enable-source-maps max-old-space-size max-semi-space-size stack-size stack-trace-limit
  no-deprecation pending-deprecation trace-deprecation trace-warnings trace-uncaught harmony jitless no-addons
  experimental-transform-types experimental-modules experimental-json-modules experimental-detect-module
  experimental-require-module experimental-fetch experimental-global-webcrypto experimental-top-level-await
  experimental-import-meta-resolve experimental-vm-modules use-openssl-ca use-bundled-ca`);
/** The values that can be honoured. */
const CHOICES = {
  "--input-type": ["module", "commonjs", "module-typescript", "commonjs-typescript"],
  "--test-reporter": ["spec"],
  "--unhandled-rejections": ["throw", "strict"],
};
const REFUSED = [
  [/^--(inspect|debug)/, "the sandbox has no debugger; use console.log"],
  [/^--watch/, "the sandbox reports no changes to files; run the command again"],
  [/^--interactive$/, "the sandbox has no prompt; use -e, -p or a script"],
  [/^--(experimental-)?loader$/, "the sandbox has no loaders; TypeScript runs without one"],
  [/^--(cpu-prof|heap-prof|prof)/, "the sandbox has no profiler; use performance.now()"],
  [/^--experimental-test-coverage$/, "the sandbox measures no coverage; run --test without it"],
  [/^--test-only$/, "the sandbox's test runner lacks it; use --test-name-pattern"],
  [/^--conditions$/, "the sandbox has no conditions of your own; import the file by its path"],
  [/^--run$/, "the sandbox runs no package scripts; run the script's command itself"],
];

/**
 * Gives `flags`, which has the list of values for each long name, `given`, which has the words that each flag
 * took, and the `rest` of the words.
 */
export function parseFlags(words) {
  const [flags, given, rest] = [{}, [], [...words]];
  while (/^-./.test(rest[0] ?? "")) {
    const word = rest.shift();
    if (word === "--") break;
    const [, typed, attached] = /^(--[^=]+)=([^]*)$/.exec(word) ?? [word, word];
    let name = SHORT[typed] ?? typed.replaceAll("_", "-");
    const hasNext = rest.length > 0 && !rest[0].startsWith("-");
    if (word === "-pe" || (name === "--print" && (hasNext || attached !== undefined)))
      [flags["--print"], name] = [[true], "--eval"];
    const taken = [word];
    if (WITH_VALUE.includes(name)) {
      if (attached === "" || (attached === undefined && !hasNext))
        throw new UsageError(`${typed} requires an argument`);
      if (attached === undefined) taken.push(rest.shift());
      const value = attached ?? taken[1].replace(/^\\-/, "-");
      if (CHOICES[name]?.includes(value) === false)
        throw new UsageError(`${name} cannot be ${value} here; use ${CHOICES[name].join(" or ")}`);
      (flags[name] ??= []).push(value);
    } else if (SWITCHES.includes(name) || HARMLESS.includes(name)) flags[name] = [true];
    else throw new UsageError(refusalOf(name, word));
    given.push({ name, words: taken });
  }
  const modes = ["--check", "--eval", "--test"].filter((name) => flags[name]);
  if (modes.length > 1) throw new UsageError(`either ${modes[0]} or ${modes[1]} can be used, not both`);
  return { flags, given, rest };
}

/** The flags of NODE_OPTIONS, which cannot say what to run. */
export function parseOptionsVariable(text) {
  const unquoted = (word) =>
    word.replace(/"((?:\\.|[^"\\])*)"/g, (_, inner) => inner.replace(/\\(.)/g, "$1"));
  const { flags, rest } = parseFlags((text.match(/(?:"(?:\\.|[^"\\])*"|\S)+/g) ?? []).map(unquoted));
  const barred = names("check eval print test help version env-file env-file-if-exists");
  const wrong = barred.find((name) => flags[name]) ?? rest[0];
  if (wrong) throw new UsageError(`${wrong} is not allowed in NODE_OPTIONS`);
  return flags;
}

function refusalOf(name, word) {
  const [, advice] = REFUSED.find(([pattern]) => pattern.test(name)) ?? [];
  return advice ? `${word}: ${advice}` : `bad option: ${word}\nnode --help lists those that the sandbox has`;
}
