// The dialog for a voice's defaults. A model's own voice is changed by storing one based on it.

import { call } from "./api.js";
import { catalog } from "./catalog.js";
import { $, attempt, onSubmit } from "./dom.js";

const DETAILS = ["description", "speed", "volume", "temperature", "instructions"];
const [dialog, form] = [$("voice-dialog"), $("voice-form")];
let voice = null;

const address = () => `v1/audio/voices/${encodeURIComponent(voice.id)}`;

export function editVoice(chosen) {
  voice = chosen;
  $("voice-title").textContent = voice.name;
  $("voice-about").textContent = [`Model: ${voice.model}`, voice.licence].filter(Boolean).join(" · ");
  form.elements.name.value = voice.name.includes("@") ? voice.name.replace(/[@/\\]/g, " ") : `my ${voice.name}`;
  for (const name of DETAILS) form.elements[name].value = voice.details[name] ?? "";
  $("voice-name-field").hidden = voice.stored;
  $("voice-delete").hidden = !voice.stored;
  $("voice-style-field").hidden = !catalog.followsInstructions(voice);
  $("voice-default").checked = $("voice-default").disabled = voice.id === catalog.defaultId;
  $("voice-message").hidden = true;
  dialog.showModal();
}

async function save() {
  const changes = DETAILS.map((name) => [name, form.elements[name].value]).filter(
    ([name, value]) => value !== String(voice.details[name] ?? ""),
  );
  if (changes.length && voice.stored) {
    voice = await call("PATCH", address(), Object.fromEntries(changes));
  } else if (changes.length) {
    const body = new FormData();
    for (const pair of [["name", form.elements.name.value], ["base", voice.id], ...changes]) body.set(...pair);
    voice = await call("POST", "v1/audio/voices", body);
  }
  if ($("voice-default").checked && voice.id !== catalog.defaultId) {
    await call("PUT", "v1/audio/default-voice", { voice: voice.id });
  }
  dialog.close();
  await catalog.refresh(voice.id);
}

async function remove() {
  if (!confirm(`Delete ${voice.name} for good?`)) return;
  await call("DELETE", address());
  dialog.close();
  await catalog.refresh();
}

onSubmit(form, $("voice-message"), save);
$("voice-delete").addEventListener("click", () => attempt($("voice-message"), remove));
