// `ChildProcess`.

import { shielded } from "../../interrupt.js";
import { nextNumber, nextTick } from "../../loop.js";
import { writeOutput } from "../../output.js";
import EventEmitter, { onAbort } from "../events.js";
import { clearTimeout, setTimeout } from "../timers.js";
import { launch } from "./launch.js";
import { readableOver, writableOver } from "./pipes.js";
import { filePump } from "./pumps.js";
import { nameOf, numberOf, running, send } from "./signals.js";

/** Enough to empty a pipe and see its end. What a child has left running could fill it for ever. */
const LAST_READS = 3;

export class ChildProcess extends EventEmitter {
  connected = false;
  exitCode = null;
  signalCode = null;
  killed = false;
  pid = undefined;

  #started;
  #links = [];
  #pumps = [];
  /** `close` comes once the process and its readable streams have all ended. */
  #endsToCome = 1;
  /** What the loop knows of this child. */
  #standing = { number: nextNumber(), isReferenced: true };

  /** `options` is from `normalise`. */
  static start(options) {
    const child = new ChildProcess();
    shielded(() => child.#start(options));
    if (child.pid !== undefined) child.#limit(options);
    return child;
  }

  kill(signal) {
    const number = numberOf(signal);
    if (!this.#started?.isOpen) return false;
    send(this.#started, number);
    return (this.killed = true);
  }

  ref() {
    this.#setReferenced(true);
  }

  unref() {
    this.#setReferenced(false);
  }

  [Symbol.dispose]() {
    if (!this.killed) this.kill();
  }

  #start(options) {
    const { started, links, error } = launch(options, "spawn");
    [this.#started, this.#links] = [started, links];
    const terms = { child: this.#standing, number: this.#standing.number, abandon: () => this.#abandon() };
    for (const resource of [started, ...links.map((link) => link.end)])
      Object.assign(resource?.terms ?? {}, terms);
    const stdio = [0, 1, 2].map((index) => this.#attach(links[index], index));
    const [[stdin, stdout, stderr], spawnargs] = [stdio, options.args];
    Object.assign(this, {
      spawnfile: spawnargs[0],
      spawnargs,
      pid: started?.id,
      stdin,
      stdout,
      stderr,
      stdio,
    });
    if (error) return nextTick(() => this.#end("error", error.errno, null, [error]));
    running.set(started.id, started);
    started.watch(() => this.#exit());
    if (this.#pumps.length) process.on("exit", this.#warnOfFiles);
    nextTick(() => this.emit("spawn"));
  }

  #attach(link, index) {
    if (!link) return null;
    if (link.fd !== undefined) {
      const pump = filePump(link, index);
      this.#pumps.push(pump);
      link.end.watch(pump.move);
      return null;
    }
    if (index === 0) return this.#started ? writableOver(link.end) : writableOver(link.end).destroy();
    this.#endsToCome++;
    return readableOver(link.end).once("close", () => this.#countEnd());
  }

  #limit({ timeout, signal, killSignal }) {
    if (timeout > 0) {
      // The child keeps the loop going for as long as this matters.
      const timer = setTimeout(() => this.kill(killSignal), timeout).unref();
      this.once("exit", () => clearTimeout(timer));
    }
    const abort = (error) => nextTick(() => this.kill(killSignal) && this.emit("error", error));
    if (signal) this.once("exit", onAbort(signal, abort));
  }

  #setReferenced(isReferenced) {
    this.#standing.isReferenced = isReferenced;
    this.#started?.setReferenced(isReferenced);
    this.#pumps.forEach(({ end }) => end.setReferenced(isReferenced));
  }

  #exit() {
    // Scripts expect to have what a child wrote by the time that it exits.
    for (let round = 0; round < LAST_READS; round++) {
      this.#pumps.forEach((pump) => pump.move());
      this.stdout?.take();
      this.stderr?.take();
    }
    const { code = null, signal } = this.#started.wait();
    this.#release();
    this.#end("exit", code, nameOf(signal), [code, nameOf(signal)]);
  }

  #end(event, exitCode, signalCode, args) {
    Object.assign(this, { exitCode, signalCode });
    this.stdin?.destroy();
    // A stream that nobody reads would never close.
    nextTick(() => [this.stdout, this.stderr].forEach((readable) => readable?.resume()));
    this.emit(event, ...args);
    this.#countEnd();
  }

  #countEnd() {
    if (--this.#endsToCome === 0) this.emit("close", this.exitCode, this.signalCode);
  }

  #release() {
    running.delete(this.pid);
    process.off("exit", this.#warnOfFiles);
    this.#started?.close();
  }

  /** The host has killed it with its step. An event would run more of that step's code. */
  #abandon() {
    if (this.#started?.isOpen) this.signalCode = "SIGINT";
    this.#release();
    this.#pumps.forEach((pump) => pump.close());
    this.#links.forEach(({ end }) => end.close());
  }

  #warnOfFiles = () => {
    this.#pumps.forEach((pump) => pump.move());
    if (!this.#pumps.some(({ end }) => end.isOpen)) return;
    writeOutput(
      2,
      `Warning: ${this.spawnfile} is still running, and loses the files in its stdio when this script ends; ` +
        "wait for it, or redirect in a shell command\n",
    );
  };
}
