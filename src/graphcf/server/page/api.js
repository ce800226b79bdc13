// Requests to the server. The token stays in this module's memory.

const PATIENCE_SECONDS = 20;

let token = "";

export const signIn = (given) => (token = given);

/** It fires "unauthorized" when the server wants a token; `detail` says whether one was sent. */
export const access = new EventTarget();

// A JavaScript number would round a 64-bit id.
function idsAsText(key, value, context) {
  const isId = key === "item" || key === "user" || /^\d+$/.test(key);
  return isId && typeof value === "number" ? (context?.source ?? String(value)) : value;
}

async function ask(path, options, signal) {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), 1000 * PATIENCE_SECONDS);
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  let response, text;
  try {
    const either = AbortSignal.any([patience.signal, signal].filter(Boolean));
    response = await fetch(path, { ...options, headers, signal: either });
    text = await response.text();
  } catch {
    const late = `The server gave no answer in ${PATIENCE_SECONDS} seconds.`;
    throw new Error(patience.signal.aborted ? late : "The server cannot be reached.");
  } finally {
    clearTimeout(timer);
  }
  return answerOf(response, text);
}

function answerOf({ ok, status, headers }, text) {
  const answer = headers.get("Content-Type") === "application/json" && JSON.parse(text, idsAsText);
  if (ok && answer) return answer;
  if (status === 401) access.dispatchEvent(new CustomEvent("unauthorized", { detail: !!token }));
  const fault = ok ? "Something else than graphcf answered." : `The server answered ${status}.`;
  throw Object.assign(new Error(answer?.detail ?? fault), { status });
}

export const get = (path, query, signal) => ask(`${path}?${new URLSearchParams(query)}`, {}, signal);

export function post(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  return ask(path, { method: "POST", headers, body: JSON.stringify(body) }, signal);
}
