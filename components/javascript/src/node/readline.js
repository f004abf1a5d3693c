// `readline`, for input that is not a terminal.

import { StringDecoder } from "string_decoder";
import { withCode } from "../errors.js";
import EventEmitter from "./events.js";

class Interface extends EventEmitter {
  #prompt;
  #answer;
  #detach;
  closed = false;

  constructor(options, output) {
    super();
    ({
      input: this.input,
      output: this.output,
      prompt: this.#prompt = "> ",
    } = options.input ? options : { input: options, output });
    const decoder = new StringDecoder("utf8");
    let unfinished = "";
    let endedInReturn = false;
    const listeners = {
      data: (chunk) => {
        const text = typeof chunk === "string" ? chunk : decoder.write(chunk);
        const lines = (endedInReturn ? text.replace(/^\n/, "") : text).split(/\r\n|[\r\n]/);
        endedInReturn = text.endsWith("\r");
        lines[0] = unfinished + lines[0];
        unfinished = lines.pop();
        lines.forEach((line) => this.#take(line));
      },
      end: () => {
        if (unfinished) this.emit("line", unfinished);
        this.close();
      },
      error: (error) => this.emit("error", error),
    };
    Object.entries(listeners).forEach(([name, listener]) => this.input.on(name, listener));
    this.#detach = () =>
      Object.entries(listeners).forEach(([name, listener]) => this.input.off(name, listener));
    this.input.resume();
  }

  #take(line) {
    const answer = this.#answer;
    this.#answer = undefined;
    if (answer) answer(line);
    else this.emit("line", line);
  }

  question(query, ...rest) {
    if (this.closed) throw withCode(new Error("readline was closed"), "ERR_USE_AFTER_CLOSE");
    this.output?.write(query);
    this.#answer ??= rest.at(-1);
    this.resume();
  }

  setPrompt(prompt) {
    this.#prompt = prompt;
  }

  getPrompt() {
    return this.#prompt;
  }

  prompt() {
    this.output?.write(this.#prompt);
  }

  pause() {
    this.input.pause();
    return this;
  }

  resume() {
    this.input.resume();
    return this;
  }

  close() {
    if (this.closed) return;
    this.pause().#detach();
    this.closed = true;
    this.emit("close");
  }

  [Symbol.asyncIterator]() {
    const events = EventEmitter.on(this, "line", { close: ["close"] });
    return (async function* () {
      for await (const [line] of events) yield line;
    })();
  }
}

class PromisingInterface extends Interface {
  question(query) {
    return new Promise((resolve) => super.question(query, resolve));
  }
}

const ignored = () => true;

export default {
  Interface,
  createInterface: (...args) => new Interface(...args),
  promises: { Interface: PromisingInterface, createInterface: (...args) => new PromisingInterface(...args) },
  // These move the cursor of a terminal.
  clearLine: ignored,
  clearScreenDown: ignored,
  cursorTo: ignored,
  moveCursor: ignored,
};
