// The console's API. The token is kept in this browser, and sent only in a header.

/** The status is 0 where no answer came. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => localStorage.getItem("token") ?? "",
  /** @param {string} text */
  set: (text) => localStorage.setItem("token", text.replace(/[^!-~]/g, "")),
};

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @type {(query: Query) => string} */
export function encode(query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @type {(method: string, path: string, body?: object) => Promise<any>} */
export async function send(method, path, body) {
  const unanswered = () => Promise.reject(new Refusal(0, "The console doesn't answer."));
  const answer = await fetch(`api/v1/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(20_000),
  }).catch(unanswered);
  const json = await answer.json().catch(unanswered);
  if (!answer.ok) throw new Refusal(answer.status, json.message);
  return json;
}

/** @type {(path: string, query?: Query) => Promise<any>} */
export const get = (path, query = {}) => send("GET", path + encode(query));
