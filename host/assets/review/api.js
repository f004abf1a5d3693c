// Calling the server, with the secret from the link.

/** Moves the secret out of the address. Unlike a cookie, this storage belongs to one port alone. */
export function keepSecret() {
  const secret = /^#secret=(\w+)$/.exec(location.hash)?.[1];
  if (!secret) return;
  localStorage.setItem("secret", secret);
  history.replaceState(null, "", "#/");
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function call(path, options) {
  const headers = { authorization: `Bearer ${localStorage.getItem("secret")}` };
  const response = await fetch(`/api/${path}`, { ...options, headers }).catch((error) => {
    throw options.signal?.aborted
      ? error
      : new Error("wasmhost review does not answer. Is it still running?");
  });
  const json = await response.json();
  if (!response.ok) throw new Error(json.error_description);
  return json;
}

/**
 * @param {string} path
 * @param {Record<string, string | number>} query
 * @param {AbortSignal} [signal]
 */
export function get(path, query = {}, signal) {
  const pairs = Object.entries(query).map(([name, value]) => [name, String(value)]);
  return call(`${path}?${new URLSearchParams(pairs)}`, { signal });
}

/**
 * @param {string} path
 * @param {unknown} body
 */
export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * For a part of the page that loads again. Each new signal ends the one before.
 * @param {AbortSignal} screen Ends them all.
 */
export function turns(screen) {
  let last = new AbortController();
  return () => {
    last.abort();
    last = new AbortController();
    return AbortSignal.any([screen, last.signal]);
  };
}
