// Quiet hours.

import { call } from "./api.js";
import { element, hint, messagePlace, onSubmit, setText } from "./dom.js";
import { Draft, button, field, folded, section, stored } from "./settings.js";
import { showChoices, speakers, ticked } from "./speakers.js";
import { listed } from "./words.js";

const SUGGESTED = "22:00-07:00";
const on = element("input", { type: "checkbox" });
const [from, until] = [0, 1].map(() => element("input", { type: "time", required: true }));
const MODES = { lower: "Play softly", hold: "Wait until the end", drop: "Are not said" };
const mode = element("select", {}, ...Object.entries(MODES).map(([value, label]) => new Option(label, value)));
const volume = element("input", { type: "number", min: 1, max: 100, step: "any", required: true });
const entity = element("input", { placeholder: "schedule.night", autocapitalize: "off", autocomplete: "off" });
const rooms = element("div", { className: "choices" });
const roomSet = element("fieldset", { className: "wide" }, element("legend", { className: "hint" }, "Only here, if you tick any"), rooms);
const controls = { quiet_hours: [on, from, until], quiet_mode: [mode], quiet_volume: [volume], quiet_entity: [entity] };
const NAMES = {
  quiet_hours: "the times",
  quiet_mode: "what messages do",
  quiet_volume: "the volume",
  quiet_entity: "the entity",
  quiet_room: "the rooms",
};
const [message, overrides] = [messagePlace(), element("p", { className: "hint" })];
const clock = element("p", { className: "hint" });
const saved = element("span", { className: "hint", role: "status" });
const form = element(
  "form",
  {},
  element("label", { className: "check" }, on, "Keep announcements quiet at night"),
  element("div", { className: "fields" }, field("From", from), field("Until", until)),
  element("div", { className: "fields" }, field("Messages then", mode), field("Soft volume, in %", volume)),
  folded(
    "Only some rooms, or by a schedule",
    element("div", { className: "fields" }, field("Quiet while this Home Assistant entity is on", entity), roomSet),
  ),
  clock,
  overrides,
  message,
  element("div", { className: "row" }, button("Save", { type: "submit" }), saved),
);
let shownTargets = "";
const draft = new Draft(form, show);

function enable() {
  const used = on.checked || Boolean(entity.value.trim());
  const unused = [
    ...(on.checked ? [] : [from, until]),
    ...(used ? [] : [mode]),
    ...(used && mode.value === "lower" ? [] : [volume]),
  ];
  roomSet.disabled = Boolean(stored.overriddenBy("quiet_room"));
  for (const [name, inputs] of Object.entries(controls)) {
    for (const input of inputs) input.disabled = Boolean(stored.overriddenBy(name)) || unused.includes(input);
  }
}

function show() {
  const { quiet_hours: hours, quiet_mode: quietMode, quiet_volume: quietVolume } = stored.values;
  // Hours that are switched off are stored as "off 22:00-07:00".
  const kept = /\d/.test(stored.own.quiet_hours) ? String(stored.own.quiet_hours) : SUGGESTED;
  const times = [...(hours ?? kept).matchAll(/(\d+)(?::(\d+))?/g)].slice(0, 2);
  on.checked = Boolean(hours);
  times.forEach(
    ([, hour, minute = "00"], index) =>
      ([from, until][index].value = `${String(hour % 24).padStart(2, "0")}:${minute}`),
  );
  mode.value = quietMode;
  volume.value = Math.round(quietVolume * 1000) / 10;
  entity.value = stored.values.quiet_entity ?? "";
  // A room that is not listed just now, as Home Assistant is restarting, must not drop out.
  const away = stored.values.quiet_room.filter((room) => !speakers.targets.some(({ name }) => name === room));
  showChoices(rooms, [...speakers.targets, ...away.map((name) => ({ name, label: name }))], stored.values.quiet_room);
  for (const box of rooms.querySelectorAll("input")) box.name = "quiet_room";
  const fixed = Object.keys(NAMES).filter((name) => stored.overriddenBy(name));
  overrides.replaceChildren(
    ...fixed.map((name) => hint(`${stored.overriddenBy(name)}, which wins over this page: ${NAMES[name]}. `)),
  );
  overrides.hidden = !fixed.length;
}

async function showClock() {
  const { quiet_now: quiet, zone, zone_from: origin } = await call("GET", "v1/announcements");
  const whose = origin === "home_assistant" ? "Home Assistant's" : "the server's";
  const { quiet_hours: hours, quiet_entity: following, quiet_room: only } = stored.values;
  const sentences = [
    `These times are on ${whose} clock (${zone})${timeIn(zone)}.`,
    following && `${following} counts in their place.`,
    only.length && `They hold only for ${listed(only.map((room) => speakers.labelOf(room)))}.`,
    (quiet || hours || following) && `It is ${quiet ? "quiet" : "not quiet"} now.`,
  ];
  setText(clock, sentences.filter(Boolean).join(" "));
}

function timeIn(timeZone) {
  try {
    return `, which shows ${new Date().toLocaleTimeString([], { timeStyle: "short", timeZone })}`;
  } catch {
    return ""; // The server knows its zone only by an abbreviation.
  }
}

onSubmit(form, message, async () => {
  if (on.checked && from.value === until.value) throw new Error("Choose two different times.");
  const values = Object.entries({
    quiet_hours: `${on.checked ? "" : "off "}${from.value}-${until.value}`,
    quiet_mode: mode.value,
    quiet_volume: volume.value / 100,
    quiet_entity: entity.value.trim() || null,
    quiet_room: ticked(rooms),
  });
  const fieldsOf = (name) => controls[name] ?? rooms.querySelectorAll("input");
  await draft.save(Object.fromEntries(values.filter(([name]) => draft.edited(...fieldsOf(name)))));
  saved.textContent = "Saved";
  await showClock();
});
form.addEventListener("input", () => {
  saved.textContent = "Not saved yet";
  enable();
});
for (const [name, inputs] of Object.entries(controls)) for (const input of inputs) input.name = name;
stored.addEventListener("change", enable);
speakers.addEventListener("change", () => {
  if (!stored.loaded || shownTargets === JSON.stringify(speakers.targets)) return;
  shownTargets = JSON.stringify(speakers.targets);
  draft.fill();
});
section("Quiet hours", showClock, "Urgent messages and replies of Assist are not affected.").append(form);
