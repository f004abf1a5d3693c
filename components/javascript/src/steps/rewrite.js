// A step as a script whose declarations outlive it, and can be made again in a later one. Lines keep their numbers.

import { parse } from "acorn";

/** Returns the `text` to run, the `names` that it declares, and whether it `hasValue`. */
export function rewrite(source) {
  const { body } = parse(source, {
    ecmaVersion: "latest",
    allowAwaitOutsideFunction: true,
    allowImportExportEverywhere: true,
    allowHashBang: true,
  });
  const [edits, names, imports] = [[], [], []];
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
      imports.push(importing(node, source));
      blank(node.start, node.end);
    } else if (node?.type === "VariableDeclaration" && /^(var|let|const)$/.test(node.kind)) {
      names.push(...node.declarations.flatMap(({ id }) => boundBy(id)));
      edits.push([node.start, node.start + node.kind.length, "var".padEnd(node.kind.length)]);
      for (const { init, end } of node.kind === "let" ? node.declarations : [])
        if (!init) edits.push([end, end, "=void 0"]);
    } else if (node?.type === "ClassDeclaration" && node.id) {
      names.push(node.id.name);
      edits.push([node.start, node.start, `var ${node.id.name} = `], [node.end, node.end, ";"]);
    }
  }
  const text = edits.reduceRight(
    (whole, [start, end, replacement]) => whole.slice(0, start) + replacement + whole.slice(end),
    source.replace(/^#!/, "//"),
  );
  const last = body.findLast(({ type }) => type !== "EmptyStatement");
  return { text: imports.join("") + text, names, hasValue: last?.type === "ExpressionStatement" };
}

function importing({ specifiers, source: from }, source) {
  const module = `await import(${from.raw})`;
  const bind = ({ type, imported, local }) => {
    if (type === "ImportNamespaceSpecifier") return `var ${local.name} = ${module};`;
    return `var { ${imported ? source.slice(imported.start, imported.end) : "default"}: ${local.name} } = ${module};`;
  };
  return specifiers.map(bind).join("") || `${module};`;
}

function boundBy(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  const inner = pattern.properties ?? pattern.elements ?? [pattern.value ?? pattern.left ?? pattern.argument];
  return inner.flatMap(boundBy);
}
