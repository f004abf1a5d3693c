// `net`. As in Node, making a socket does nothing yet, and packages make one just to look at it.

import { refusing } from "../errors.js";
import stream from "./stream.js";

export const NO_SOCKETS = "the sandbox has no sockets; use fetch, to a host that the policy allows";

function Socket() {
  stream.Duplex.call(this);
}
Object.assign(
  Object.setPrototypeOf(Socket.prototype, stream.Duplex.prototype),
  refusing("connect _read _write setKeepAlive setNoDelay setTimeout", NO_SOCKETS),
);

export class StreamWrap extends Socket {}

export class TLSSocket extends Socket {
  _handle = { _parentWrap: new StreamWrap() };
}

const BYTE = "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
const DOTTED = new RegExp(`^(${BYTE}\\.){3}${BYTE}$`);

const isIPv4 = (text) => DOTTED.test(text);
const isIPv6 = (text) =>
  /^[\da-f:.]+(%[\w.:-]+)?$/i.test(text) && URL.canParse(`http://[${String(text).split("%")[0]}]`);

export default {
  Socket,
  Stream: Socket,
  isIPv4,
  isIPv6,
  isIP: (text) => (isIPv4(text) ? 4 : isIPv6(text) ? 6 : 0),
};
