// The keyboard. An element names its key in `data-key`, and `data-row` marks what j and k move between.

/** @param {KeyboardEvent} event */
export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const focused = document.activeElement;
  const isTyping = focused instanceof HTMLInputElement && focused.type === "search";
  if (isTyping && event.key !== "Escape") return;
  if (isTyping) focused.blur();
  else if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (!press(event.key)) return;
  event.preventDefault();
}

/** @param {number} step */
function move(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const present = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[present < 0 ? 0 : present + step];
  const target = row?.querySelector(":scope > summary") ?? row;
  if (!row || !(target instanceof HTMLElement)) return;
  target.focus({ preventScroll: true });
  row.scrollIntoView({ block: row.matches(".file") ? "start" : "nearest" });
}

/**
 * A key that belongs to a row works only in the row that has the focus.
 * @param {string} key
 */
function press(key) {
  const row = document.activeElement?.closest("[data-row]");
  const target = [...document.querySelectorAll(`[data-key="${CSS.escape(key)}"]`)].find((element) =>
    [null, row].includes(element.closest("[data-row]")),
  );
  if (target instanceof HTMLInputElement && target.type === "search") target.focus();
  else if (target instanceof HTMLElement) target.click();
  return target !== undefined;
}
