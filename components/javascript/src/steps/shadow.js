// The runtime finds `URL` and `Promise` among the globals, so a step that declares such a name gets another.

export const SUFFIX = "$step";

/** The edits that rename every variable in `tree` whose name is in `shadowed`. */
export function renames(tree, shadowed) {
  const edits = [];
  const visit = (node, prefix = "") => {
    if (node.type === "Identifier" && shadowed.has(node.name))
      edits.push([node.start, node.end, prefix + node.name + SUFFIX]);
    else if (node.type === "AssignmentPattern") {
      visit(node.left, prefix);
      visit(node.right);
    } else if (node.shorthand) visit(node.value, `${node.key.name}: `);
    else if (node.type === "ImportSpecifier")
      visit(node.local, node.local.start === node.imported.start ? `${node.local.name} as ` : "");
    else if (node.type !== "ExportSpecifier" && node.type !== "MetaProperty")
      childrenOf(node, node.computed ? [] : ["key", "property"]).forEach((child) => visit(child));
  };
  if (shadowed.size) visit(tree);
  return edits;
}

export const childrenOf = (node, skipped = []) =>
  Object.entries(node)
    .flatMap(([key, value]) => (skipped.includes(key) ? [] : value))
    .filter((child) => typeof child?.type === "string");
