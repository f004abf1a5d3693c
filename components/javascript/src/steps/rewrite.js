// A step as a script whose declarations outlive it, and can be made again in a later one. Lines keep their numbers.

import { parse } from "acorn";
import { SUFFIX, childrenOf, renames } from "./shadow.js";

const OPTIONS = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
  allowHashBang: true,
};
/** The built-in names that steps have declared. */
const shadowed = new Set();

/** Returns the `text` to run, and whether it `hasValue`. Types are imported like values, so only some code `checksImports`. */
export function rewrite(typed, { builtins, meta, checksImports }) {
  const source = asExpression(typed);
  const tree = parse(source, OPTIONS);
  const plain = asScript(source, tree, checksImports);
  plain.names.filter((name) => builtins.has(name)).forEach((name) => shadowed.add(name));
  const metas = source.includes("import.meta") ? metasIn(tree) : [];
  const edits = [
    ...renames(tree, shadowed),
    ...metas.map(({ start, end }) => [start, end, `Object(${JSON.stringify(meta)})`]),
  ];
  if (!edits.length) return plain;
  const renamed = applied(
    source,
    edits.sort(([first], [second]) => first - second),
  );
  return asScript(renamed, parse(renamed, OPTIONS), checksImports);
}

/** As at Node's prompt, `{ a: 1 }` is an object and not a block. */
function asExpression(source) {
  if (!/^\s*\{[^]*\}\s*$/.test(source)) return source;
  try {
    parse(`(${source})`, OPTIONS);
    return `(${source})`;
  } catch {
    return source;
  }
}

const metasIn = (node) => (node.meta?.name === "import" ? [node] : childrenOf(node).flatMap(metasIn));

const applied = (source, edits) =>
  edits.reduceRight((whole, [start, end, text]) => whole.slice(0, start) + text + whole.slice(end), source);

function asScript(source, { body }, checksImports) {
  const [edits, names, prologue] = [[], [], []];
  const blank = (start, end) =>
    edits.push([start, end, `;${source.slice(start + 1, end).replace(/./g, " ")}`]);
  for (const statement of body) {
    const isExport = statement.type.startsWith("Export");
    const node = isExport ? statement.declaration : statement;
    if (isExport && (node?.id || node?.declarations)) blank(statement.start, node.start);
    else if (isExport && node) edits.push([statement.start, node.start, ";void "]);
    else if (isExport) blank(statement.start, statement.end);

    if (node?.type === "ImportDeclaration") {
      names.push(...node.specifiers.map(({ local }) => local.name));
      prologue.push(importing(node, checksImports));
      blank(node.start, node.end);
    } else if (node?.type === "VariableDeclaration" && /^(var|let|const)$/.test(node.kind)) {
      names.push(...node.declarations.flatMap(({ id }) => boundBy(id)));
      edits.push([node.start, node.start + node.kind.length, "var".padEnd(node.kind.length)]);
      for (const { init, end } of node.kind === "let" ? node.declarations : [])
        if (!init) edits.push([end, end, "=void 0"]);
    } else if (node?.type === "ClassDeclaration" && node.id) {
      names.push(node.id.name);
      edits.push(
        [
          node.start,
          node.id.end,
          `var ${node.id.name} = ${source.slice(node.start, node.id.end).replace(SUFFIX, "")}`,
        ],
        [node.end, node.end, ";"],
      );
    } else if (node?.type === "FunctionDeclaration" && node.id) {
      const { name } = node.id;
      names.push(name);
      if (name.endsWith(SUFFIX))
        prologue.push(`Object.defineProperty(${name}, "name", { value: "${name.replace(SUFFIX, "")}" });`);
    }
  }
  const text = applied(source.replace(/^#!/, "//"), edits);
  const last = body.findLast(({ type }) => type !== "EmptyStatement");
  return { text: prologue.join("") + text, names, hasValue: last?.type === "ExpressionStatement" };
}

function importing({ specifiers, source: from }, isChecked) {
  const module = `await import(${from.raw})`;
  const bind = ({ type, imported, local }) => {
    if (type === "ImportNamespaceSpecifier") return `var ${local.name} = ${module};`;
    const name = JSON.stringify(imported ? (imported.name ?? imported.value) : "default");
    const absent = JSON.stringify(
      `The requested module '${from.value}' does not provide an export named '${JSON.parse(name)}'`,
    );
    const check = isChecked ? `if (!(${name} in ${module})) throw new SyntaxError(${absent});` : "";
    return `${check}var ${local.name} = (${module})[${name}];`;
  };
  return specifiers.map(bind).join("") || `${module};`;
}

function boundBy(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  const inner = pattern.properties ?? pattern.elements ?? [pattern.value ?? pattern.left ?? pattern.argument];
  return inner.flatMap(boundBy);
}
