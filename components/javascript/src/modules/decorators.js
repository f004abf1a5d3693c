// TypeScript with decorators, which takes TypeScript's own compiler. That is kept as text until it is needed.

import compilerText from "built:typescript";
import path from "path-browserify";
import { evaluate } from "../native.js";
import { readFileSync } from "../node/fs/sync.js";
import { ancestors, isFile } from "./packages.js";

let compiler;

export function compileDecorators(source, file, isOnParameter) {
  // Without these two it takes itself to be in a browser, and looks for no files.
  compiler ??= evaluate(
    `((module, process, require) => {${compilerText}\nreturn module.exports;})({ exports: {} })`,
    "wasmhost:typescript",
  );
  const { experimentalDecorators = false, useDefineForClassFields } = optionsFor(file);
  // The compiler would drop them without a word.
  if (isOnParameter && !experimentalDecorators)
    throw new SyntaxError(
      `${file}: a decorator on a parameter needs experimentalDecorators in tsconfig.json`,
    );
  const { outputText, diagnostics } = compiler.transpileModule(source, {
    reportDiagnostics: true,
    fileName: path.basename(file),
    compilerOptions: {
      target: "es2022",
      module: "preserve",
      experimentalDecorators,
      useDefineForClassFields,
    },
  });
  const fault = diagnostics.find((diagnostic) => diagnostic.file);
  if (fault)
    throw new SyntaxError(`${file}: ${compiler.flattenDiagnosticMessageText(fault.messageText, " ")}`);
  return outputText;
}

function optionsFor(file) {
  for (const directory of ancestors(path.dirname(file))) {
    const name = path.join(directory, "tsconfig.json");
    if (isFile(name))
      return (
        compiler.parseConfigFileTextToJson(name, readFileSync(name, "utf8")).config?.compilerOptions ?? {}
      );
  }
  return {};
}
