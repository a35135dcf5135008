// Quiet hours.

import { element, hint, messagePlace, onSubmit } from "./dom.js";
import { button, field, section, stored } from "./settings.js";

const on = element("input", { type: "checkbox" });
const [from, until] = ["22:00", "07:00"].map((value) => element("input", { type: "time", value, required: true }));
const mode = element("select", {}, new Option("Play softly", "lower"), new Option("Wait until the end", "hold"));
const volume = element("input", { type: "number", min: 1, max: 100, step: "any", required: true });
const controls = { quiet_hours: [on, from, until], quiet_mode: [mode], quiet_volume: [volume] };
const NAMES = { quiet_hours: "the times", quiet_mode: "what messages do", quiet_volume: "the volume" };
const [message, overrides] = [messagePlace(), element("p", { className: "hint" })];
const saved = element("span", { className: "hint", role: "status" });
const form = element(
  "form",
  {},
  element("label", { className: "check" }, on, "Keep announcements quiet at night"),
  element("div", { className: "fields" }, field("From", from), field("Until", until)),
  element("div", { className: "fields" }, field("Messages then", mode), field("Soft volume, in %", volume)),
  overrides,
  message,
  element("div", { className: "row" }, button("Save", { type: "submit" }), saved),
);
let edited = false;

function enable() {
  const unused = [
    ...(on.checked ? [] : [from, until, mode]),
    ...(on.checked && mode.value === "lower" ? [] : [volume]),
  ];
  for (const [name, inputs] of Object.entries(controls)) {
    for (const input of inputs) input.disabled = Boolean(stored.overriddenBy(name)) || unused.includes(input);
  }
}

function show() {
  const { quiet_hours: hours, quiet_mode: quietMode, quiet_volume: quietVolume } = stored.values;
  const times = [...(hours ?? "").matchAll(/(\d+)(?::(\d+))?/g)];
  on.checked = Boolean(hours);
  times.forEach(
    ([, hour, minute = "00"], index) =>
      ([from, until][index].value = `${String(hour % 24).padStart(2, "0")}:${minute}`),
  );
  mode.value = quietMode;
  volume.value = Math.round(quietVolume * 1000) / 10;
  const fixed = Object.keys(NAMES).filter((name) => stored.overriddenBy(name));
  overrides.replaceChildren(
    ...fixed.map((name) => hint(`${stored.overriddenBy(name)}, which wins over this page: ${NAMES[name]}. `)),
  );
  overrides.hidden = !fixed.length;
  enable();
}

onSubmit(form, message, async () => {
  const hours = on.checked ? `${from.value}-${until.value}` : null;
  if (on.checked && from.value === until.value) throw new Error("Choose two different times.");
  const values = Object.entries({ quiet_hours: hours, quiet_mode: mode.value, quiet_volume: volume.value / 100 });
  await stored.change(Object.fromEntries(values.filter(([name]) => !controls[name][0].disabled)));
  edited = false;
  saved.textContent = "Saved";
});
form.addEventListener("input", () => {
  edited = true;
  saved.textContent = "Not saved yet";
  enable();
});
stored.addEventListener("change", () => edited || show());
section("Quiet hours", undefined, "Urgent messages and replies of Assist are not affected.").append(form);
