// The view in which one types, and hears it.

import { catalog } from "./catalog.js";
import { $, attempt, saveFile, setText, tell } from "./dom.js";
import { player } from "./player.js";
import { showWaveform } from "./waveform.js";
import { duration, languageName } from "./words.js";

const TYPING_PAUSE_MS = 250;
const [form, text, speed] = [$("speak-form"), $("speak-text"), $("speak-speed")];
let speedChosen = false; // Until then, the voice's own speed holds.
let spokenClip = null; // The last of this view's own text. A preview does not replace it.
let reading = null;
let typing = 0;

async function speak() {
  if (!text.value.trim()) throw new Error("Type something to say first.");
  const body = { input: text.value, voice: catalog.chosen?.id };
  if (speedChosen) body.speed = speed.valueAsNumber;
  if (!$("instructions-field").hidden) body.instructions = $("speak-instructions").value;
  const clip = await player.speak(body, "speak");
  tell($("speak-message"), clip.notice || (!clip.samples && "This text has nothing to say."), "warn");
}

async function showSpoken() {
  reading?.abort();
  const { signal } = (reading = new AbortController());
  try {
    setText($("spoken"), await catalog.spoken(text.value, signal));
    tell($("spoken-message"), null);
  } catch (error) {
    if (signal.aborted) return;
    setText($("spoken"), "");
    tell($("spoken-message"), error.message, "warn");
    if (error.code === "not_found") catalog.refresh().catch(() => {});
  }
}

function showSpeed() {
  if (!speedChosen) speed.value = catalog.chosen?.details.speed ?? 1;
  $("speak-speed-value").value = speedChosen ? `${Math.round(speed.valueAsNumber * 100)}%` : "Auto";
  $("speak-speed-reset").disabled = !speedChosen;
}

function resetSpeed() {
  speedChosen = false;
  showSpeed();
}

function showChoice() {
  const voice = catalog.chosen;
  $("speak-voice").textContent = voice ? `${voice.name} · ${languageName(voice.languages[0])}` : "No voice";
  $("instructions-field").hidden = !catalog.followsInstructions(voice);
  resetSpeed();
  showSpoken();
}

function showClip() {
  const clip = player.clip;
  $("stop-button").disabled = !player.playing;
  if (clip?.owner === "speak") spokenClip = clip;
  $("download-button").disabled = !(spokenClip?.complete && spokenClip.samples);
  $("first-audio").textContent = clip?.samples ? duration(clip.firstAudio) : "–";
  $("length").textContent = clip?.samples ? duration(clip.seconds) : "–";
  $("spoken-by").textContent = clip?.model ? `Spoken by ${catalog.describeModel(clip.model)}` : "";
  $("underruns-figure").hidden = !clip?.underruns;
  $("underruns").textContent = clip?.underruns;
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
$("download-button").addEventListener("click", () => saveFile(spokenClip.wav(), `${spokenClip.voice}.wav`));
$("speak-speed-reset").addEventListener("click", resetSpeed);
catalog.addEventListener("choice", showChoice);
player.addEventListener("change", showClip);
showWaveform($("waveform"));

export function openSpeak() {
  showSpoken(); // The lexicon may have changed.
}
