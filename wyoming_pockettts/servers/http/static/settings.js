// The Settings view: the stored settings, and a card for each section. Every section has a file.

import { call } from "./api.js";
import { $, attempt, element, hint, iconButton, messagePlace, note, repeat, showRows, tell } from "./dom.js";
import { health } from "./health.js";

const POLL_MS = 2000;
const isTable = (value) => value?.constructor === Object;

/** Of the stored values in `seen`, those that `changes` would replace. */
const expected = (changes, seen) =>
  Object.fromEntries(
    Object.entries(changes).map(([name, change]) => {
      const old = seen && Object.hasOwn(seen, name) ? seen[name] : null;
      return [name, isTable(change) ? expected(change, old) : old];
    }),
  );

/** Sends "change" when the server tells of other settings, which another tab may have made. */
class Stored extends EventTarget {
  values = {};
  own = {};
  #overrides = {};
  #shown = "";

  get loaded() {
    return Boolean(this.#shown);
  }

  async refresh() {
    const before = this.#shown;
    const answer = await call("GET", "v1/settings");
    if (this.#shown === before) this.#take(answer); // Otherwise it may be older than a change.
  }

  /**
   * Null removes a setting, or one key of a table. `seen` is `own` as it was when the user began:
   * the server merges or refuses a change to what someone else has changed since.
   */
  async change(changes, seen = this.own) {
    try {
      this.#take(await call("PATCH", "v1/settings", { ...changes, expect: expected(changes, seen) }));
    } catch (error) {
      if (error.code === "changed_meanwhile") await this.refresh();
      // The user is looking at that setting, and needs no directions.
      throw error.setting in changes ? Object.assign(error, { setting: null, where: null }) : error;
    }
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
const sections = [];
const leavers = [];

/** A form of stored settings. It follows changes made elsewhere, except in the fields that were edited. */
export class Draft {
  #seen = new Map(); // For each edited field, the stored values when that began.
  #show;

  /** `show` fills in every field. Name a field after its setting, so that others may change the rest. */
  constructor(form, show) {
    this.#show = show;
    form.addEventListener("input", ({ target }) => this.#seen.has(target) || this.#seen.set(target, stored.own));
    stored.addEventListener("change", () => this.fill());
  }

  edited(...inputs) {
    return inputs.some((input) => this.#seen.has(input));
  }

  async save(changes) {
    const edits = [...this.#seen];
    const seenOf = (name) => (edits.find(([input]) => input.name === name) ?? edits[0])?.[1] ?? stored.own;
    const seen = Object.fromEntries(Object.keys(changes).map((name) => [name, seenOf(name)[name] ?? null]));
    try {
      await stored.change(changes, seen);
    } catch (error) {
      // Now that the user has been told, saving again wins.
      if (error.code === "changed_meanwhile") for (const [input] of edits) this.#seen.set(input, stored.own);
      throw error;
    }
    this.#seen.clear();
    this.fill();
  }

  fill() {
    const stateOf = ({ type, checked, value }) => (type === "checkbox" ? { checked } : { value });
    const typed = [...this.#seen.keys()].map((input) => [input, stateOf(input)]);
    this.#show();
    for (const [input, state] of typed) Object.assign(input, state);
  }
}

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
    note(reason.setting === name ? { ...reason, setting: null, where: null } : reason, "warn"),
  );
}

/**
 * Add a card to the view. `refresh` reads the server once, and is called for as long as the view
 * is open. Until it has succeeded, the card shows nothing that could be taken for a setting.
 */
export function section(title, refresh = () => {}, about = "") {
  const failure = messagePlace();
  const heading = element("div", { className: "title" }, element("h2", {}, title), hint(about), failure);
  const card = element("section", { className: "card loading", ariaLabel: title }, heading);
  const loading = element("p", { className: "hint", role: "status" }, "Loading…");
  heading.append(loading);
  const columns = $("view-settings").querySelectorAll(".stack");
  card.style.order = sections.length;
  columns[sections.length % columns.length].append(card);
  sections.push(async (signal) => {
    if (!stored.loaded) return;
    await read(failure, async () => {
      await refresh(signal);
      card.classList.remove("loading");
      loading.remove();
    });
  });
  return card;
}

/** The banner tells of a server that is away. */
async function read(place, action) {
  try {
    await action();
    tell(place, null);
  } catch (error) {
    if (error.code !== "unreachable" && error.name !== "AbortError") tell(place, error);
  }
}

export const onLeave = (action) => leavers.push(action);

export const field = (label, control) => element("label", {}, label, control);

export const button = (label, properties = {}) => element("button", { type: "button", ...properties }, label);

/** A form that stays folded until it is wanted. Folding it leaves the keyboard's place on its label. */
export function folded(label, form) {
  const summary = element("summary", {}, label);
  const fold = element("details", { className: "more" }, summary, form);
  fold.addEventListener("toggle", () => {
    const lost = document.activeElement === document.body || form.contains(document.activeElement);
    if (!fold.open && lost) summary.focus({ preventScroll: true });
  });
  return fold;
}

health.addEventListener("change", () => $("view-settings").classList.toggle("stale", !health.usable));

export async function openSettings(signal) {
  const refresh = () => read($("settings-failure"), () => stored.refresh());
  signal.addEventListener("abort", () => leavers.forEach((action) => action()));
  await refresh();
  for (const step of [refresh, ...sections]) repeat(signal, POLL_MS, () => step(signal));
}
