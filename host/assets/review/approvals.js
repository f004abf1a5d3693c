// The questions that running sessions wait on.

import { get, pause, post } from "./api.js";
import { add, badge, button, el, facts, fill, part, problem, quoted } from "./dom.js";

/** @type {string[]} */
let waiting = [];
const changes = new EventTarget();

/** Keeps the count in the header and in the tab's title, on every screen. */
export async function watchQuestions() {
  const offline = part("#offline");
  for (; ; await pause(1000)) {
    try {
      waiting = await get("questions");
      offline.hidden = true;
    } catch (error) {
      // Without the secret, the screen says so itself.
      offline.hidden = document.querySelector("main [role=alert]") !== null;
      fill(offline, /** @type {Error} */ (error).message);
      continue;
    }
    const count = String(waiting.length || "");
    if (part("#waiting").textContent !== count) fill(part("#waiting"), count);
    document.title = `${count && `(${count}) `}wasmhost review`;
    changes.dispatchEvent(new Event("change"));
  }
}

/**
 * A card keeps its place and size once it is over, and a new one comes last. So no other question's
 * button moves under the pointer.
 * @param {HTMLElement} root
 * @param {AbortSignal} screen
 */
export function showApprovals(root, screen) {
  /** @type {Map<string, (why: string) => void>} */
  const closers = new Map();
  const empty = el("p", "empty", "Nothing waits. A session asks here if it was started with --ask-page.");
  add(root, el("h1", {}, "Approvals"), empty);
  let adding = Promise.resolve();
  async function update() {
    for (const [name, close] of closers) if (!waiting.includes(name)) close("It waits no longer");
    for (const name of waiting.filter((it) => !closers.has(it))) {
      // One that cannot be read has most likely just been withdrawn. If not, it is tried again.
      const question = await get(`questions/${name}`).catch(() => null);
      if (!question) continue;
      const { element, close } = card(name, question);
      closers.set(name, close);
      empty.remove();
      add(root, element);
    }
  }
  changes.addEventListener("change", () => (adding = adding.then(update)), { signal: screen });
  adding = update();
}

/**
 * @param {string} name
 * @param {Record<string, any>} question
 */
function card(name, { kind, session, program, trigger, summary, reason, scope, labels, token, content }) {
  const [verdict, failure] = [el("strong", { role: "status" }), el("div")];
  /** @type {(label: string, answer: string, said: string, style: string) => HTMLButtonElement} */
  const choice = (label, answer, said, style) => {
    const send = async () => {
      close("…");
      await post(`questions/${name}`, answer).then(
        () => fill(verdict, said),
        (error) => (fill(verdict, "Not answered"), fill(failure, problem(error))),
      );
    };
    return button(label, send, style);
  };
  const buttons = [
    choice("Refuse", "no", "Refused", "danger"),
    ...(scope ? [choice("Allow for the session", "session", "Allowed for the session", "")] : []),
    choice("Allow once", "once", "Allowed once", "primary"),
  ];
  const element = el(
    "article",
    { class: "question card", "data-row": true, tabindex: "-1" },
    el("div", "heading", badge(kind, "warn"), el("h2", "code", summary)),
    facts([
      ["Asked by", el("a", { class: "guest", href: `#/session/${session}` }, `${program}, in ${session}`)],
      ["Trigger", trigger],
      ["Why", reason],
      ["Token", token && `${token} is attached`],
      ["Labels", labels.join(", ")],
    ]),
    content.length > 0 && quoted(content.join("\n")),
    scope && el("p", "dim small", "A yes for the session covers ", el("span", "code", scope)),
    el("div", "actions", verdict, ...buttons),
    failure,
  );
  /** @param {string} why */
  function close(why) {
    if (element.classList.contains("over")) return;
    element.classList.add("over");
    if (element.contains(document.activeElement)) element.focus({ preventScroll: true });
    for (const it of buttons) it.disabled = true;
    fill(verdict, why);
  }
  return { element, close };
}
