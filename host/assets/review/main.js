// Choosing the screen from the address.

import { keepSecret } from "./api.js";
import { showApprovals, watchQuestions } from "./approvals.js";
import { add, el, fill, part, problem } from "./dom.js";
import { onKey } from "./keys.js";
import { showSession } from "./session.js";
import { showSessions } from "./sessions.js";

let leaving = new AbortController();

async function route() {
  keepSecret();
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const [path = "", query] = location.hash.split("?");
  const [, screen, id = "", tab = ""] = path.split("/");
  part("#to-approvals").ariaCurrent = screen === "approvals" ? "page" : null;
  part("#to-sessions").ariaCurrent = screen === "approvals" ? null : "page";
  // A screen that is still loading when it is left goes on in an element that is no longer shown.
  const root = el("div");
  fill(part("main"), root);
  scrollTo(0, 0);
  try {
    if (screen === "approvals") showApprovals(root, leaving.signal);
    else if (screen === "session" && /^\w+$/.test(id)) await showSession(root, id, tab, leaving.signal);
    else await showSessions(root, new URLSearchParams(query).get("q") ?? "", leaving.signal);
  } catch (error) {
    add(root, problem(error));
  }
}

addEventListener("hashchange", route);
addEventListener("keydown", onKey);
part("#to-keys").addEventListener("click", () =>
  /** @type {HTMLDialogElement} */ (part("#keys")).showModal(),
);
void route();
void watchQuestions();
