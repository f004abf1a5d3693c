// The question before an apply or a discard.

import { add, button, el } from "./dom.js";

/**
 * Cancel has the focus, so that no stray key agrees.
 * @param {string} heading
 * @param {[label: string, style: string]} yes
 * @param {import("./dom.js").Child[]} content
 * @returns {Promise<boolean>}
 */
export function confirmed(heading, [label, style], ...content) {
  const dialog = el("dialog", { "aria-label": heading }, el("h2", {}, heading), ...content);
  const cancel = button("Cancel", () => dialog.close(), { autofocus: true });
  const agree = button(label, () => dialog.close("yes"), style);
  add(dialog, el("div", "actions", cancel, agree));
  add(document.body, dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
