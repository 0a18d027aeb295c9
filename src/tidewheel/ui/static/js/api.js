// Calls to the server, with the token that its link carried.

export class Refusal extends Error {
  constructor(status, detail) {
    super(Array.isArray(detail) ? detail.map((each) => each.msg).join(" ") : detail);
    this.status = status;
  }
}

export async function send(method, url, body) {
  const headers = { Authorization: `Bearer ${localStorage.token ?? ""}`, "Content-Type": "application/json" };
  const response = await fetch(url, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Refusal(0, "The console's server does not answer. Is it still running?");
  });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Refusal(response.status, answer.detail);
  return answer;
}

export function withQuery(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, each]));
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

export const get = (path, query) => send("GET", withQuery(`/ui${path}`, query));
export const post = (path, body) => send("POST", `/ui${path}`, body);

const kept = new Map();

/** For what is costly or does not change: asked for once, until the user moves on or acts. */
export function getOnce(path, query) {
  const url = withQuery(path, query);
  const retryLater = (error) => {
    kept.delete(url);
    throw error;
  };
  if (!kept.has(url)) kept.set(url, get(url).catch(retryLater));
  return kept.get(url);
}

export const forget = () => kept.clear();

/** So that a page can show why one part of it is missing. */
export const orRefusal = (promise) => promise.catch((error) => ({ refused: error.message }));

export async function logIn(password) {
  localStorage.token = (await send("POST", "/auth/token", { password })).access_token;
}
