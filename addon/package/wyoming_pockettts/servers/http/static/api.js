// Talking to the server. Every address is relative, so that a path prefix needs no setting.

const KEY_ITEM = "pockettts-key";
let key = "";
try {
  key = localStorage.getItem(KEY_ITEM) ?? "";
} catch {
  // Storage is switched off: the key lasts until the page is closed.
}

export function useKey(newKey) {
  key = newKey;
  try {
    localStorage.setItem(KEY_ITEM, key);
  } catch {
    // As above.
  }
}

/** The response, or an Error with the server's own words. */
export async function request(method, path, body, signal) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  let response;
  try {
    response = await fetch(path, { method, headers, body, signal });
  } catch (error) {
    throw signal?.aborted ? error : new Error("The server cannot be reached.");
  }
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  throw new Error(answer?.error?.message ?? `The server answered with status ${response.status}.`);
}

export const call = async (...details) => (await request(...details)).json();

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
