// Talking to the server. Every address is relative, so that a path prefix needs no setting.

const KEY_ITEM = "pockettts-key";
let key = "";
try {
  key = localStorage.getItem(KEY_ITEM) ?? "";
} catch {
  // Storage is switched off: the key lasts until the page is closed.
}

/** Sends "doubt" when the server may have gone, or wants another key, and "key" for another key. */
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

// Another tab has entered the key, or forgotten it.
addEventListener("storage", (event) => {
  if (event.key !== KEY_ITEM && event.key !== null) return;
  key = event.newValue ?? "";
  connection.dispatchEvent(new Event("key"));
});

function doubt(path, message) {
  if (path !== "health") connection.dispatchEvent(new Event("doubt"));
  return Object.assign(new Error(message), { code: "unreachable" });
}

/** The response, or an Error with `status` and the fields of the server's error. */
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
    throw signal?.aborted ? error : doubt(path, "The server did not answer. Try again.");
  }
  if (response.ok) return response;
  const { status } = response;
  const error = (await response.json().catch(() => null))?.error;
  if (!error?.message) throw doubt(path, `The server did not answer (status ${status}). Try again.`);
  if (status === 401) throw doubt(path, "The server needs its key.");
  throw Object.assign(new Error(), error, { status });
}

export const call = async (...details) => (await request(...details)).json();

export function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  return form;
}
