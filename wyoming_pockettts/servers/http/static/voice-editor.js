// The dialog for a voice's defaults. Under a new name, it stores a variant and leaves the voice alone.

import { call, formOf } from "./api.js";
import { addressOf, cacheNote, catalog } from "./catalog.js";
import { replaceRecording } from "./clone.js";
import { $, attempt, onSubmit, tell } from "./dom.js";
import { dotted } from "./words.js";

const DETAILS = ["description", "speed", "volume", "temperature", "instructions"];
const PERCENTS = ["speed", "volume"];
const FAINT_PERCENT = 10;
const [dialog, form] = [$("voice-dialog"), $("voice-form")];
const fields = form.elements;
let voice = null;

function shown(name, details = voice.details) {
  const value = details[name] ?? "";
  return String(value !== "" && PERCENTS.includes(name) ? Math.round(value * 1000) / 10 : value);
}

function changes() {
  const typed = (name, { value } = fields[name]) => (value && PERCENTS.includes(name) ? value / 100 : value);
  const changed = DETAILS.filter((name) => fields[name].value !== shown(name));
  return Object.fromEntries(changed.map((name) => [name, typed(name)]));
}

/** A model's own voice cannot be changed, so a change to it needs a name. */
function variantName() {
  const needed = !voice.stored && Object.keys(changes()).length;
  return fields.name.value.trim() || (needed ? fields.name.placeholder : "");
}

function showState() {
  const { value } = fields.volume;
  const faint = value !== "" && value >= 0 && value < FAINT_PERCENT;
  tell(
    $("voice-warning"),
    faint && `At ${value}% this voice ${value > 0 ? "can hardly" : "cannot"} be heard. Normal is 100%.`,
    "warn",
  );
  $("voice-default-field").hidden = voice.id === catalog.defaultId && !variantName();
  for (const field of form.querySelectorAll("[type=number]")) {
    const outside = field.validity.rangeOverflow || field.validity.rangeUnderflow;
    field.setCustomValidity(outside ? `Choose from ${field.nextElementSibling.textContent}.` : "");
  }
}

export function editVoice(chosen) {
  voice = chosen;
  form.reset();
  $("voice-title").textContent = voice.name;
  $("voice-about").textContent = dotted(
    catalog.describeModel(voice.model),
    voice.details.base && `a variant of ${voice.details.base}, whose values are shown in grey`,
    voice.licence,
    voice.id === catalog.defaultId && "the default voice",
  );
  const suggestion = voice.name.includes("@") ? voice.name.replace(/[@/\\]/g, " ") : `my ${voice.name}`;
  fields.name.placeholder = voice.stored ? "Leave empty to change this one" : suggestion;
  for (const name of DETAILS) {
    const inherited = shown(name, voice.inherited);
    fields[name].value = shown(name);
    fields[name].placeholder = inherited || (fields[name].type === "number" ? "Default" : "");
  }
  $("voice-delete").hidden = !voice.stored;
  $("voice-replace").hidden = !voice.stored || Boolean(voice.details.base || voice.details.design);
  $("voice-style-field").hidden = !catalog.followsInstructions(voice);
  tell($("voice-message"), null);
  showState();
  dialog.showModal();
}

async function save() {
  const [name, changed] = [variantName(), changes()];
  const asDefault = $("voice-default").checked && !$("voice-default-field").hidden;
  const soundsOther = !name && Object.keys(changed).some((detail) => detail !== "description");
  if (name) {
    voice = await call("POST", "v1/audio/voices", formOf({ name, base: voice.id, ...changed }));
    fields.name.value = ""; // If the next step fails, saving again must not add it again.
  } else if (Object.keys(changed).length) {
    voice = await call("PATCH", addressOf(voice.id), changed);
  }
  if (asDefault) await call("PUT", "v1/audio/default-voice", { voice: voice.id });
  dialog.close();
  await catalog.stored(voice.id, (soundsOther || asDefault) && cacheNote());
}

onSubmit(form, $("voice-message"), save);
form.addEventListener("input", showState);
$("voice-delete").addEventListener("click", () => attempt($("voice-message"), () => catalog.remove(voice)));
catalog.addEventListener("removed", () => dialog.close());
$("voice-replace").addEventListener("click", () =>
  attempt($("voice-message"), async () => {
    if (!form.reportValidity()) return;
    const { id } = voice; // Saving under a new name goes on with the variant, which has no recording.
    await save();
    replaceRecording(catalog.voices.find((each) => each.id === id) ?? voice);
  }),
);
