// Talking to the server. Every address is relative, so that a path prefix needs no setting.

const KEY_ITEM = "pockettts-key";
let key = "";
try {
  key = localStorage.getItem(KEY_ITEM) ?? "";
} catch {
  // Storage is switched off: the key lasts until the page is closed.
}

/** Sends "doubt" when the server may have gone, or wants another key. */
export const connection = new EventTarget();

export const hasKey = () => Boolean(key);

/** An empty key forgets the one that was used. */
export function useKey(newKey) {
  key = newKey;
  try {
    if (key) localStorage.setItem(KEY_ITEM, key);
    else localStorage.removeItem(KEY_ITEM);
  } catch {
    // As above.
  }
}

function doubt(path, message) {
  if (path !== "health") connection.dispatchEvent(new Event("doubt"));
  return new Error(message);
}

/** The response, or an Error with the server's own words, `status` and `code`. */
export async function request(method, path, body, signal, moreHeaders = {}) {
  const headers = { ...moreHeaders, ...(key && { Authorization: `Bearer ${key}` }) };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  let response;
  try {
    response = await fetch(path, { method, headers, body, signal });
  } catch (error) {
    throw signal?.aborted ? error : doubt(path, "The server cannot be reached.");
  }
  if (response.ok) return response;
  const { status } = response;
  const error = (await response.json().catch(() => null))?.error;
  if (!error?.message) throw doubt(path, `The server cannot be reached (status ${status}).`);
  if (status === 401) throw doubt(path, "The server needs its key.");
  throw Object.assign(new Error(error.message), { status, code: error.code });
}

export const call = async (...details) => (await request(...details)).json();

export function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  return form;
}

/** Hand each server-sent event to `receive`. EventSource cannot send the key. */
export async function listen(path, signal, receive) {
  const response = await request("GET", path, null, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) receive(JSON.parse(line.slice(6)));
  }
}
