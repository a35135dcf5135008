// The view in which one types, and hears it.

import { catalog } from "./catalog.js";
import { $, attempt, duration, element, languageName, tell } from "./dom.js";
import { player } from "./player.js";
import { showWaveform } from "./waveform.js";

const TYPING_PAUSE_MS = 250;
const [form, text, speed] = [$("speak-form"), $("speak-text"), $("speak-speed")];
let speedChosen = false; // Until then, the voice's own speed holds.
let reading = null;
let typing = 0;

async function speak() {
  const body = { input: text.value, voice: catalog.chosen?.id };
  if (speedChosen) body.speed = speed.valueAsNumber;
  if (!$("instructions-field").hidden) body.instructions = $("speak-instructions").value;
  const clip = await player.speak(body, "speak");
  tell($("speak-message"), clip.notice || (!clip.samples && "This text has nothing to say."), "warn");
}

async function showSpoken() {
  reading?.abort();
  const { signal } = (reading = new AbortController());
  const spoken = await catalog.spoken(text.value, signal).catch((error) => error.message);
  if (!signal.aborted) $("spoken").textContent = spoken;
}

function showSpeed() {
  $("speak-speed-value").value = speedChosen ? `${speed.valueAsNumber.toFixed(2)}×` : "Auto";
}

function showChoice() {
  const voice = catalog.chosen;
  $("speak-voice").textContent = voice ? `${voice.name} · ${languageName(voice.languages[0])}` : "No voice";
  $("instructions-field").hidden = !catalog.followsInstructions(voice);
  speedChosen = false;
  speed.value = voice?.details.speed ?? 1;
  showSpeed();
  showSpoken();
}

function showClip() {
  const clip = player.clip;
  $("stop-button").disabled = !player.playing;
  $("download-button").disabled = !(clip?.complete && clip.samples);
  $("first-audio").textContent = clip?.samples ? duration(clip.firstAudio) : "–";
  $("length").textContent = clip?.samples ? duration(clip.seconds) : "–";
  $("spoken-by").textContent = clip?.model ? `Spoken by ${catalog.describeModel(clip.model)}` : "";
  $("underruns-figure").hidden = !clip?.underruns;
  $("underruns").textContent = clip?.underruns;
}

function download() {
  const href = URL.createObjectURL(player.clip.wav());
  element("a", { href, download: `${player.clip.voice}.wav` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt($("speak-message"), speak);
});
text.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
text.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(showSpoken, TYPING_PAUSE_MS);
});
speed.addEventListener("input", () => {
  speedChosen = true;
  showSpeed();
});
$("speak-voice").addEventListener("click", () => {
  const choice = $("voice-list").querySelector(":checked") ?? $("voice-search");
  choice.parentElement.scrollIntoView({ block: "center" });
  choice.focus({ preventScroll: true });
});
$("stop-button").addEventListener("click", () => player.stop());
$("download-button").addEventListener("click", download);
catalog.addEventListener("choice", showChoice);
player.addEventListener("change", showClip);
showWaveform($("waveform"));

export async function openSpeak() {
  await attempt($("voices-message"), () => catalog.refresh());
  showSpoken(); // The lexicon may have changed.
}
