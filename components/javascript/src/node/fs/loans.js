// Descriptors that a child process uses. It would have its own copy in Node, so closing one has to wait for it.

import { wasi } from "../../native.js";

/** By descriptor. */
const loans = new Map();

/** Returns what gives it back. */
export function borrow(fd) {
  const loan = loans.get(fd) ?? loans.set(fd, { count: 0, isClosed: false }).get(fd);
  loan.count++;
  return () => {
    if (--loan.count > 0) return;
    loans.delete(fd);
    if (loan.isClosed) wasi.fd_close(fd);
  };
}

/** Returns false if nothing has borrowed it. */
export const closeWhenReturned = (fd) => loans.has(fd) && (loans.get(fd).isClosed = true);
