// A search box that acts as one types.

import { el } from "./dom.js";

/**
 * @param {string} label
 * @param {(text: string) => unknown} search
 */
export function searchBox(label, search) {
  const box = el("input", { type: "search", placeholder: label, "aria-label": label, "data-key": "/" });
  box.spellcheck = false;
  let timer = 0;
  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => box.isConnected && search(box.value.trim()), 200);
  });
  box.addEventListener("keydown", (event) => event.key === "Enter" && box.blur());
  return box;
}
