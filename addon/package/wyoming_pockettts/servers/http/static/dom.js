// Building the page. Text always goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function svg(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const icon = (name) =>
  svg("svg", { "aria-hidden": true }, svg("use", { href: `#i-${name}` }));

export const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);

export const hint = (text) => text && element("span", { className: "hint" }, text);

/** Show a message in its place, or hide the place if there is none. */
export function tell(place, text, tone = "bad") {
  place.textContent = text ?? "";
  place.className = `note ${tone}`;
  place.hidden = !text;
}

/** Run an action, and show its failure in `place`. */
export async function attempt(place, action) {
  tell(place, null);
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") tell(place, error.message);
  }
}

/** Run `action` when a form is sent. A second click while it runs sends nothing. */
export function onSubmit(form, place, action) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    await attempt(place, action);
    form.ariaBusy = "false";
  });
}

export function fillSelect(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

export function languageName(code) {
  try {
    return new Intl.DisplayNames(["en"], { type: "language" }).of(code);
  } catch {
    return code;
  }
}

export const duration = (seconds) =>
  seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
