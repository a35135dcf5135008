// Building the page. Text always goes in as text, never as markup.

import { explain } from "./words.js";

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

export const icon = (name) => svg("svg", { "aria-hidden": true }, svg("use", { href: `#i-${name}` }));

export const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);

export const hint = (text) => text && element("span", { className: "hint" }, text);

/** The name of a row, over smaller lines. */
export const titled = (title, ...hints) =>
  element("div", { className: "grow" }, element("strong", {}, title), ...hints.map(hint));

export const iconButton = (name, ariaLabel, onclick) =>
  element("button", { type: "button", className: "round quiet", ariaLabel, title: ariaLabel, onclick }, icon(name));

/** A text, an error or a problem in words, with its web addresses as links. */
export function worded(message) {
  const parts = explain(message)
    .trim()
    .split(/(https:\/\/huggingface\.co\/[^\s,;)]*[^\s,;.)])/);
  const link = (href) => element("a", { href, target: "_blank", rel: "noreferrer" }, href);
  return parts.map((part, index) => (index % 2 ? link(part) : part));
}

export const note = (message, tone = "bad") =>
  message && element("p", { className: `note whole ${tone}` }, ...worded(message));

/** An empty place for `tell`. */
export const messagePlace = () => element("p", { className: "note", role: "alert", hidden: true });

/** Show a message in its place, or hide the place if there is none. */
export function tell(place, message, tone = "bad") {
  if (explain(place.told) !== explain(message)) place.replaceChildren(...worded(message));
  place.told = message;
  place.className = `note ${tone}`;
  place.hidden = !message;
}

/** Hide each shown error that has this code, as it is no longer true. */
export function retract(code) {
  for (const place of document.querySelectorAll(".note")) if (place.told?.code === code) tell(place, null);
}

/** The second click of a double click may land on another button than the first. */
export const singleClick = (action) => (event) => event.detail < 2 && action();

/** Writing the same text again would undo the user's selection. */
export function setText(place, text) {
  if (place.textContent !== text) place.textContent = text;
}

/** Show a row for each item. Rows whose item is unchanged stay, with their focus and selection. */
export function showRows(list, items, makeRow) {
  const old = new Map([...list.children].map((row) => [row.shows, row]));
  const rows = items.map((item) => {
    const shows = JSON.stringify(item);
    const row = old.get(shows) ?? Object.assign(makeRow(item), { shows });
    old.delete(shows);
    return row;
  });
  const wanted = new Set(rows);
  const focused = list.contains(document.activeElement) && document.activeElement;
  for (const row of [...list.children]) if (!wanted.has(row)) row.remove();
  rows.forEach((row, index) => list.children[index] === row || list.insertBefore(row, list.children[index]));
  if (!focused || focused.isConnected) return;
  list.tabIndex = -1;
  const again = [...list.querySelectorAll("[aria-label]")].find((node) => node.ariaLabel === focused.ariaLabel);
  (again ?? list).focus({ preventScroll: true });
}

/** Run an action, and show its failure in `place`. */
export async function attempt(place, action) {
  tell(place, null);
  try {
    await action();
  } catch (error) {
    if (error.name === "AbortError") return;
    tell(place, error);
    place.scrollIntoView({ block: "nearest" });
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
  showRows(select, options, ([value, label]) => new Option(label, value));
  select.value = options.some(([value]) => value === chosen) ? chosen : options[0]?.[0];
}

export function saveFile(blob, download) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Call `step` again and again until the signal ends that. It rests while the page is hidden. */
export async function repeat(signal, milliseconds, step) {
  while (!signal.aborted) {
    if (!document.hidden) await step();
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}
