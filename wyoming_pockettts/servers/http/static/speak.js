// The view in which one types, and hears it.

import { catalog } from "./catalog.js";
import { $, attempt, saveFile, setText, tell } from "./dom.js";
import { player } from "./player.js";
import { duration, languageName } from "./words.js";

const TYPING_PAUSE_MS = 250;
const [BAR, STEP] = [3, 5]; // Of the waveform, in pixels.
const [form, text, speed] = [$("speak-form"), $("speak-text"), $("speak-speed")];
let speedChosen = false; // Until then, the voice's own speed holds.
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
    tell($("spoken-message"), error, "warn");
    if (error.code === "not_found") catalog.refresh().catch(() => {});
  }
}

function showSpeed() {
  if (!speedChosen) speed.value = catalog.chosen?.details.speed ?? catalog.chosen?.inherited.speed ?? 1;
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
  $("download-button").disabled = !(clip?.samples && (clip.complete || !player.playing));
  $("first-audio").textContent = clip?.samples ? duration(clip.firstAudio) : "–";
  $("length").textContent = clip?.samples ? duration(clip.seconds) : "–";
  $("spoken-by").textContent = clip?.model ? `Spoken by ${catalog.describeModel(clip.model)}` : "";
  $("underruns-figure").hidden = !clip?.underruns;
  $("underruns").textContent = clip?.underruns;
}

/** It animates only while something plays. */
function showWaveform(canvas) {
  let frame = 0;
  const redraw = () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      draw(canvas);
      if (player.playing) redraw();
    });
  };
  player.addEventListener("change", redraw);
  new ResizeObserver(redraw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}

function draw(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineWidth = BAR;
  pen.lineCap = "round";
  const style = getComputedStyle(canvas);
  const [played, unplayed] = ["--accent", "--unplayed"].map((name) => style.getPropertyValue(name));
  const peaks = player.clip?.peaks ?? [];
  const bars = Math.floor(width / STEP);
  const heard = !peaks.length ? 0 : player.playing ? player.position / player.clip.seconds : 1;
  const loudest = peaks.reduce((most, peak) => Math.max(most, peak), 0.1);
  for (let bar = 0; bar < bars; bar++) {
    const from = Math.floor((bar * peaks.length) / bars);
    const to = Math.ceil(((bar + 1) * peaks.length) / bars);
    const reach = 0.01 + (Math.max(0, ...peaks.slice(from, to)) / loudest) * (height / 2 - BAR);
    pen.strokeStyle = bar < heard * bars ? played : unplayed;
    pen.beginPath();
    pen.moveTo(bar * STEP + BAR, height / 2 - reach);
    pen.lineTo(bar * STEP + BAR, height / 2 + reach);
    pen.stroke();
  }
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
$("download-button").addEventListener("click", () => saveFile(player.clip.wav(), `${player.clip.voice}.wav`));
$("speak-speed-reset").addEventListener("click", resetSpeed);
catalog.addEventListener("choice", showChoice);
player.addEventListener("change", showClip);
showWaveform($("waveform"));

export function openSpeak() {
  showSpoken(); // The lexicon may have changed.
}
