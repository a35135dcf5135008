// Speakers and groups: trying them, their volume, and adding more.

import { call } from "./api.js";
import {
  $,
  attempt,
  element,
  fillSelect,
  hint,
  iconButton,
  messagePlace,
  onSubmit,
  setText,
  showRows,
  tell,
  titled,
} from "./dom.js";
import { button, field, folded, onLeave, section, stored } from "./settings.js";
import { kindOf, showChoices, speakers, ticked } from "./speakers.js";
import { dotted } from "./words.js";

const SATELLITE_PORT = 10700;
const TABLES = ["speaker_volume", "speaker_lead_in", "room_speaker"]; // Settings with a key for each target.
const ABOUT = "Home Assistant's speakers and rooms appear by themselves.";
const EVERYWHERE = ["all", "everywhere"];
const players = element("ul", { className: "list scrolling" });
const playersMessage = messagePlace();
const list = element("ul", { className: "list scrolling" });
const [message, members] = [messagePlace(), element("div", { className: "choices" })];
const nameInput = () => element("input", { required: true, maxLength: 64, autocomplete: "off" });
const [groupName, satelliteName] = [nameInput(), nameInput()];
const host = element("input", { required: true, placeholder: `192.168.1.20:${SATELLITE_PORT}`, autocapitalize: "off" });
const submit = (label, ...others) =>
  element("div", { className: "row" }, button(label, { type: "submit", className: "primary" }), ...others);
const groupForm = element(
  "form",
  {},
  field("Name of the group", groupName),
  element("fieldset", {}, element("legend", { className: "hint" }, "Its members"), members),
  submit("Save group", button("Cancel", { onclick: endEditing })),
);
const groupFold = folded("Make a group", groupForm);
const playersFold = folded(
  "Which players are used",
  element("div", {}, hint("Messages to a room, and to everywhere, go to these. So do alarms."), players, playersMessage),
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
let editedAddress = null; // Its stored address when it was opened.
let editedSpeaker = null;
let shownValues = [];
let seen = {}; // The stored settings when the speaker was opened.

const percent = (factor) => (factor == null ? "" : Math.round(factor * 1000) / 10);
const plainName = (name) => name.normalize("NFKC").toLowerCase().replace(/[\s_-]+/g, "_"); // As the server compares.
const membersOf = (name) =>
  stored.values.target[name]
    ?.match(/^group:(.*)/)?.[1]
    .split(",")
    .map((member) => member.trim());

async function test(name, place) {
  tell(place, "Playing…", "plain");
  const sound = { text: "", chime: "default", targets: [name], expires: 20, quiet: "ignore" };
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
  editedAddress = stored.own.target[name];
  showChoices(members, candidates(), membersOf(name));
  groupFold.firstElementChild.textContent = `Change the group ${name}`;
  groupFold.open = true;
  groupName.focus();
}

function endEditing() {
  editedGroup = null;
  groupForm.reset();
  groupFold.firstElementChild.textContent = "Make a group";
  groupFold.open = false;
  show();
}

function editSpeaker(name, own) {
  $("speaker-remove").hidden = !own;
  editedSpeaker = name;
  seen = stored.own;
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

function playerRow({ entity_id: id, label, room, used, why_not: whyNot, can_play: canPlay, chosen, override }) {
  const choose = (use) =>
    attempt(playersMessage, async () => {
      box.checked = used; // The row is drawn anew when the server has decided.
      await stored.change({ use_speaker: { [id]: use } });
      await refreshPlayers();
    });
  const box = element("input", {
    type: "checkbox",
    checked: used,
    disabled: !canPlay || Boolean(override),
    ariaLabel: `Use ${label}`,
    onchange: () => choose(box.checked),
  });
  return element(
    "li",
    {},
    element("label", { className: "check grow" }, box, titled(label, dotted(room ?? "In no room", override), whyNot)),
    chosen && !override && button("Reset", { className: "small", ariaLabel: `Reset ${label}`, onclick: () => choose(null) }),
  );
}

async function refreshPlayers() {
  const rows = (await call("GET", "v1/players")).players.map((player) => ({
    ...player,
    chosen: player.entity_id in stored.values.use_speaker,
    override: stored.overriddenBy("use_speaker", player.entity_id),
  }));
  showRows(players, rows, playerRow);
  const used = rows.filter((player) => player.used).length;
  setText(playersFold.firstElementChild, `Which players are used: ${used} of ${rows.length}`);
  playersFold.hidden = !rows.length;
}

/** Groups of an earlier release may contain each other. */
function contains(name, group) {
  const reached = new Set([name]);
  for (const each of reached) membersOf(each)?.forEach((member) => reached.add(member));
  return reached.has(group);
}

/** A member that is not listed just now, as Home Assistant is restarting, must not drop out. */
function candidates() {
  const listed = speakers.targets.filter(({ name }) => !contains(name, editedGroup) && !name.includes(","));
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
  groupFold.hidden = !rows.length;
}

/** `edited` is the present name of what is being changed, if it is not new. */
async function add(form, name, address, edited) {
  if (!name || name.includes(",")) throw new Error("Type a name, with no comma.");
  const isNew = name !== edited;
  if (isNew && EVERYWHERE.includes(plainName(name)))
    throw new Error(`${name} already means every speaker. Choose another name.`);
  if (speakers.targets.some((other) => other.name !== edited && plainName(other.name) === plainName(name)))
    throw new Error(`The name ${name} is taken. Choose another.`);
  const changes = edited && isNew ? await withoutName(edited, name) : {};
  const target = { ...stored.own.target, [name]: null, ...(edited && { [edited]: editedAddress }) };
  try {
    await stored.change({ ...changes, target: { ...changes.target, [name]: address } }, { ...stored.own, target });
  } catch (error) {
    // Now that the user has been told, saving again wins.
    if (edited && error.code === "changed_meanwhile") editedAddress = stored.own.target?.[edited] ?? null;
    throw error;
  }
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
  const changes = changed.map((table) => [table, { [editedSpeaker]: editor[table].value ? typed[table] : null }]);
  await stored.change(Object.fromEntries(changes), seen).finally(() => (seen = stored.own));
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
const card = section("Speakers and groups", () => Promise.all([speakers.refresh(), refreshPlayers()]), ABOUT);
const folds = [playersFold, groupFold, folded("Add a Wyoming satellite", satelliteForm), folded("Alarm volume", alarmForm)];
card.append(list, element("div", {}, ...folds), message);
groupFold.addEventListener("toggle", () => groupFold.open || endEditing());
onLeave(() => editedGroup && endEditing());
