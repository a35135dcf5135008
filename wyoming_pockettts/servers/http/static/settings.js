// The Settings view: the stored settings, and a card for each section. Every section has a file.

import { call } from "./api.js";
import { $, attempt, element, hint, iconButton, note, repeat, showRows } from "./dom.js";

/** Sends "change" when the server tells of other settings, which another tab may have made. */
class Stored extends EventTarget {
  values = {};
  own = {};
  #overrides = {};
  #shown = "";

  async refresh() {
    const before = this.#shown;
    const answer = await call("GET", "v1/settings");
    if (this.#shown === before) this.#take(answer); // Otherwise it may be older than a change.
  }

  /** Null removes a setting, or one key of a table. */
  async change(changes) {
    this.#take(await call("PATCH", "v1/settings", changes));
  }

  /** A sentence, if this setting (or this key of it) cannot be changed here. */
  overriddenBy(name, key) {
    const { origin, keys } = this.#overrides[name] ?? {};
    return origin && (key === undefined || keys?.includes(key)) ? `Set by ${origin}` : undefined;
  }

  #take(answer) {
    if (this.#shown === JSON.stringify(answer)) return;
    this.#shown = JSON.stringify(answer);
    const { values, stored, overrides, left_out: leftOut } = answer;
    [this.values, this.own, this.#overrides] = [values, stored, overrides];
    showRows($("left-out"), leftOut, leftOutRow);
    $("left-out").parentElement.hidden = !leftOut.length;
    this.dispatchEvent(new Event("change"));
  }
}

export const stored = new Stored();
const POLL_MS = 3000;
const openers = [];

function leftOutRow({ name, key, reason }) {
  const without = (value) =>
    Array.isArray(value) ? value.filter((item) => String(item) !== key) : key === null ? null : { [key]: null };
  const forget = () => attempt($("settings-message"), () => stored.change({ [name]: without(stored.own[name]) }));
  const title = key ?? name.replaceAll("_", " ");
  return element(
    "li",
    {},
    element("strong", { className: "grow" }, title),
    iconButton("bin", `Forget ${title}`, forget),
    note(reason, "warn"),
  );
}

/** Add a card to the view. `open` runs with each visit, and its signal ends with that. */
export function section(title, open = () => {}, about = "") {
  const card = element(
    "section",
    { className: "card", ariaLabel: title },
    element("div", { className: "title" }, element("h2", {}, title), hint(about)),
  );
  const columns = $("view-settings").querySelectorAll(".stack");
  card.style.order = openers.length;
  columns[openers.length % columns.length].append(card);
  openers.push(open);
  return card;
}

export const field = (label, control) => element("label", {}, label, control);

export const button = (label, properties = {}) => element("button", { type: "button", ...properties }, label);

/** A form that stays folded until it is wanted. */
export const folded = (label, form) => element("details", { className: "more" }, element("summary", {}, label), form);

/** Have every section read the server again. */
export const reopen = () => dispatchEvent(new HashChangeEvent("hashchange"));

export function openSettings(signal) {
  return attempt($("settings-message"), async () => {
    await stored.refresh();
    repeat(signal, POLL_MS, () => stored.refresh().catch(() => {}));
    await Promise.all(openers.map((open) => open(signal)));
  });
}
