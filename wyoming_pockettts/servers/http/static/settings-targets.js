// Speakers and groups: trying them, their volume, and adding more.

import { call } from "./api.js";
import {
  $,
  attempt,
  element,
  fillSelect,
  iconButton,
  messagePlace,
  onSubmit,
  showRows,
  tell,
  titled,
} from "./dom.js";
import { button, field, folded, section, stored } from "./settings.js";
import { kindOf, showChoices, speakers, ticked } from "./speakers.js";
import { dotted } from "./words.js";

const SATELLITE_PORT = 10700;
const TABLES = ["speaker_volume", "speaker_lead_in", "room_speaker"]; // Settings with a key for each target.
const ABOUT = "Home Assistant's speakers and rooms appear by themselves.";
const list = element("ul", { className: "list scrolling" });
const [message, members] = [messagePlace(), element("div", { className: "choices" })];
const nameInput = () => element("input", { required: true, maxLength: 64, autocomplete: "off" });
const [groupName, satelliteName] = [nameInput(), nameInput()];
const host = element("input", { required: true, placeholder: `192.168.1.20:${SATELLITE_PORT}`, autocapitalize: "off" });
const submit = (label) => element("div", { className: "row" }, button(label, { type: "submit", className: "primary" }));
const groupForm = element(
  "form",
  {},
  field("Name of the group", groupName),
  element("fieldset", {}, element("legend", { className: "hint" }, "Its members"), members),
  submit("Save group"),
);
const satelliteForm = element(
  "form",
  {},
  element("div", { className: "fields" }, field("Name of the satellite", satelliteName), field("Address", host)),
  submit("Add satellite"),
);
const finding = element("input", { type: "checkbox" });
const findingNote = element("span", { className: "hint" });
satelliteForm.append(
  element(
    "label",
    { className: "check" },
    finding,
    element("span", {}, "Look for satellites on the network", findingNote),
  ),
);
const alarm = element("input", { type: "number", min: 1, max: 100, step: "any", required: true });
const alarmNote = element("span", { className: "hint", role: "status" });
const alarmForm = element(
  "form",
  {},
  field("Volume of urgent messages, in %", alarm),
  element("div", { className: "row" }, button("Save volume", { type: "submit" }), alarmNote),
);
const editor = $("speaker-form").elements;
let editedGroup = null;
let editedSpeaker = null;
let shownValues = [];

const percent = (factor) => (factor == null ? "" : Math.round(factor * 1000) / 10);
const membersOf = (name) =>
  stored.values.target[name]
    ?.match(/^group:(.*)/)?.[1]
    .split(",")
    .map((member) => member.trim());

async function test(name, place) {
  tell(place, "Playing…", "plain");
  const sound = { text: "", chime: "default", targets: [name], expires: 20 };
  const { outcomes } = await call("POST", "v1/announcements?wait=true", sound);
  const failed = outcomes.filter(({ status }) => status !== "done");
  const why = failed.map(({ label, target, status, reason }) => `${label ?? target}: ${reason ?? status}`).join("\n");
  tell(place, why || "It played a chime.", why ? "bad" : "");
}

/** The changes that end a name. Its settings and its places in groups go to `newName`, if there is one. */
async function withoutName(name, newName) {
  await stored.refresh();
  const changes = { target: { [name]: null } };
  for (const table of TABLES) {
    changes[table] = { [name]: null, ...(newName && { [newName]: stored.own[table]?.[name] ?? null }) };
  }
  for (const group of Object.keys(stored.own.target ?? {})) {
    if (group === name || !membersOf(group)?.includes(name)) continue;
    const rest = membersOf(group).flatMap((member) => (member === name ? (newName ?? []) : member));
    if (!rest.length) throw new Error(`${name} is the only member of ${group}. Change or remove that group first.`);
    changes.target[group] = `group:${rest.join(",")}`;
  }
  return changes;
}

async function remove(name) {
  const changes = await withoutName(name);
  if (!confirm(`Remove ${name}? Automations that name it will fail.`)) return;
  await stored.change(changes);
  $("speaker-dialog").close();
  await speakers.refresh();
}

function editGroup(name) {
  editedGroup = groupName.value = name;
  showChoices(members, candidates(), membersOf(name));
  groupForm.parentElement.open = true;
  groupName.focus();
}

function editSpeaker(name, own) {
  $("speaker-remove").hidden = !own;
  editedSpeaker = name;
  $("speaker-title").textContent = speakers.labelOf(name);
  editor.speaker_volume.value = percent(stored.values.speaker_volume[name]);
  editor.speaker_lead_in.value = stored.values.speaker_lead_in[name] ?? "";
  const { kind, has_volume: hasVolume, speakers: inside } = speakers.targets.find((target) => target.name === name);
  const chosen = stored.values.room_speaker[name] ?? "";
  const options = [...new Set([...inside, chosen])]
    .filter(Boolean)
    .map((speaker) => [speaker, speakers.labelOf(speaker)]);
  fillSelect(editor.room_speaker, [["", "All of them"], ...options]);
  editor.room_speaker.value = chosen;
  editor.room_speaker.parentElement.hidden = kind !== "area";
  editor.speaker_volume.parentElement.hidden = !hasVolume;
  for (const setting of TABLES) {
    const override = stored.overriddenBy(setting, name);
    editor[setting].disabled = Boolean(override);
    editor[setting].nextElementSibling.textContent = override ?? editor[setting].dataset.hint;
  }
  shownValues = TABLES.map((table) => editor[table].value);
  tell($("speaker-message"), null);
  $("speaker-dialog").showModal();
}

function row({ name, label, about, own, group }) {
  const place = messagePlace();
  return element(
    "li",
    {},
    titled(label, about),
    own && group && iconButton("pen", `Members of ${label}`, () => editGroup(name)),
    iconButton("tune", `Settings of ${label}`, () => editSpeaker(name, own)),
    button("Test", {
      className: "small",
      ariaLabel: `Test ${label}`,
      onclick: () => attempt(place, () => test(name, place)),
    }),
    place,
  );
}

/** A member that is not listed just now, as Home Assistant is restarting, must not drop out. */
function candidates() {
  const listed = speakers.targets.filter(({ name }) => name !== editedGroup && !name.includes(","));
  const away = (membersOf(editedGroup) ?? []).filter((member) => !listed.some(({ name }) => name === member));
  return [...listed, ...away.map((name) => ({ name, label: name }))];
}

function show() {
  if (!stored.values.target) return;
  const rows = speakers.targets.map((target) => {
    const { name } = target;
    const [group, override] = [membersOf(name), stored.overriddenBy("target", name)];
    const volume = stored.values.speaker_volume[name];
    const kind = group ? group.map((member) => speakers.labelOf(member)).join(", ") : kindOf(target);
    const about = dotted(kind, volume != null && `at ${percent(volume)}%`, override);
    return {
      name,
      label: speakers.labelOf(name),
      about,
      own: !override && name in stored.values.target,
      group: Boolean(group),
    };
  });
  showRows(list, rows, row);
  showChoices(members, candidates());
  groupForm.parentElement.hidden = !rows.length;
}

async function add(form, name, address, renamed) {
  const same = (other) => other.toLowerCase() === name.toLowerCase() && other !== renamed;
  if (!name || name.includes(",")) throw new Error("Type a name, with no comma.");
  if (speakers.targets.some((target) => same(target.name)))
    throw new Error(`The name ${name} is taken. Choose another.`);
  const changes = renamed && renamed !== name ? await withoutName(renamed, name) : {};
  await stored.change({ ...changes, target: { ...changes.target, [name]: address } });
  form.reset();
  form.parentElement.open = false;
  await speakers.refresh();
}

onSubmit(groupForm, message, () => {
  if (!ticked(members).length) throw new Error("Choose the members of the group.");
  return add(groupForm, groupName.value.trim(), `group:${ticked(members).join(",")}`, editedGroup);
});
onSubmit(satelliteForm, message, () => {
  const address = host.value.trim().replace(/^\w+:\/\/|\/$/g, "");
  return add(
    satelliteForm,
    satelliteName.value.trim(),
    `tcp://${address}${/:\d+$/.test(address) ? "" : `:${SATELLITE_PORT}`}`,
  );
});
onSubmit(alarmForm, message, async () => {
  await stored.change({ alarm_volume: alarm.value / 100 });
  alarmForm.reset();
  alarmNote.textContent = "Saved";
});
onSubmit($("speaker-form"), $("speaker-message"), async () => {
  const typed = {
    speaker_volume: editor.speaker_volume.value / 100,
    speaker_lead_in: Number(editor.speaker_lead_in.value),
    room_speaker: editor.room_speaker.value,
  };
  // The others may have been changed in another tab meanwhile.
  const changed = TABLES.filter((table, index) => editor[table].value !== shownValues[index]);
  await stored.change(
    Object.fromEntries(changed.map((table) => [table, { [editedSpeaker]: editor[table].value ? typed[table] : null }])),
  );
  $("speaker-dialog").close();
});
stored.addEventListener("change", () => {
  show();
  finding.checked = finding.defaultChecked = stored.values.find_targets;
  findingNote.textContent = stored.overriddenBy("find_targets") ?? "";
  finding.disabled = Boolean(findingNote.textContent);
  alarm.defaultValue = percent(stored.values.alarm_volume); // What is being typed stays.
  const override = stored.overriddenBy("alarm_volume");
  if (override) alarmNote.textContent = override;
  for (const control of alarmForm.elements) control.disabled = Boolean(override);
});
alarmForm.addEventListener("input", () => (alarmNote.textContent = "Not saved yet"));
finding.addEventListener("change", async () => {
  await attempt(message, () => stored.change({ find_targets: finding.checked }));
  finding.checked = stored.values.find_targets;
});
$("speaker-remove").addEventListener("click", () => attempt($("speaker-message"), () => remove(editedSpeaker)));
speakers.addEventListener("change", show);

list.dataset.empty = "There are no speakers yet.";
const card = section("Speakers and groups", () => speakers.refresh(), ABOUT);
const folds = [
  folded("Make a group", groupForm),
  folded("Add a Wyoming satellite", satelliteForm),
  folded("Alarm volume", alarmForm),
];
card.append(list, element("div", {}, ...folds), message);
folds[0].addEventListener("toggle", () => {
  if (folds[0].open) return;
  editedGroup = null;
  groupForm.reset();
  show();
});
