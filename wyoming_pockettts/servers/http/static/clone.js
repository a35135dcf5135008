// The dialog that records or takes a sample, and makes a voice of it.

import { call } from "./api.js";
import { cacheNote, catalog } from "./catalog.js";
import { $, attempt, fillSelect, onSubmit, tell } from "./dom.js";
import { player } from "./player.js";
import { languageName } from "./words.js";

const MAX_SECONDS = 30;
// What helps a call makes a worse clone.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const [dialog, form, audio, button] = ["clone-dialog", "clone-form", "clone-audio", "record-button"].map($);
let sample = null;
let recorder = null;
let recorded = null;
let replaced = null; // The voice whose recording is being replaced.
let sending = null;
let takeWanted = false; // A file that is chosen during a recording takes its place.

function useSample(blob) {
  sample = blob;
  tell($("clone-message"), null);
  audio.pause();
  URL.revokeObjectURL(audio.src);
  audio.hidden = !blob?.type.startsWith("audio/");
  if (!audio.hidden) audio.src = URL.createObjectURL(blob);
}

function showRecording(on) {
  button.ariaPressed = String(on);
  button.lastChild.textContent = on ? "Stop recording" : "Record";
  $("record-level").hidden = !on;
}

async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers record only over HTTPS or on localhost. Upload a recording instead.");
  }
  button.disabled = true;
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED });
  } catch (error) {
    throw new Error(`The microphone cannot be used (${error.message}). Upload a recording instead.`);
  } finally {
    button.disabled = false;
    button.focus();
  }
}

/** Show the level and the time, and stop at the limit. Returns the way to end that. */
function monitor(stream) {
  const context = new AudioContext();
  const analyser = context.createMediaStreamSource(stream).connect(context.createAnalyser());
  const samples = new Float32Array(analyser.fftSize);
  const began = performance.now();
  const timer = setInterval(() => {
    const seconds = (performance.now() - began) / 1000;
    analyser.getFloatTimeDomainData(samples);
    $("record-level").value = Math.sqrt(Math.max(0, ...samples));
    $("record-time").textContent = `${Math.floor(seconds)} s`;
    if (seconds >= MAX_SECONDS) recorder?.stop();
  }, 100);
  return () => {
    clearInterval(timer);
    context.close();
  };
}

async function record() {
  const stream = await openMicrophone();
  const endMonitor = monitor(stream);
  try {
    if (!dialog.open) return;
    useSample(null);
    $("clone-file").value = "";
    const parts = [];
    recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128000 });
    recorder.ondataavailable = (event) => parts.push(event.data);
    recorder.start();
    takeWanted = true;
    showRecording(true);
    await new Promise((resolve) => (recorder.onstop = resolve));
    if (dialog.open && takeWanted) useSample(new Blob(parts, { type: parts[0]?.type }));
  } finally {
    recorder = null;
    endMonitor();
    showRecording(false);
    for (const track of stream.getTracks()) track.stop();
  }
}

/** Only Qwen3 uses one. */
function showTranscript() {
  $("transcript-field").hidden = form.elements.transcript.disabled = !form.elements.model.value;
}

/** Before anyone records: why no model of this language could clone it, such as a missing token. */
function showObstacle() {
  const { model, language } = form.elements;
  const suited = catalog.models.filter(({ id, languages }) =>
    model.value ? id === model.value : languages.includes(language.value),
  );
  const obstacle = suited.every((each) => each.clone_problem) && suited[0]?.clone_problem;
  tell($("clone-obstacle"), obstacle, "warn");
}

async function add() {
  if (recorder) {
    recorder.stop();
    await recorded;
  }
  if (!sample) throw new Error("Record or upload a sample first.");
  const body = new FormData(form);
  body.set("audio_sample", sample);
  if (replaced) body.set("replace", "existing");
  const label = $("clone-submit").textContent;
  $("clone-submit").textContent = "Cloning…";
  try {
    sending = new AbortController();
    const voice = await call("POST", "v1/audio/voices", body, sending.signal);
    dialog.close();
    await catalog.stored(voice.id, [voice.notice, ...voice.warnings, replaced && cacheNote()].filter(Boolean).join("\n"));
  } finally {
    $("clone-submit").textContent = label;
  }
}

function open(voice) {
  replaced = voice;
  const languages = new Set(catalog.models.flatMap((model) => model.languages));
  player.stop();
  form.reset();
  fillSelect(
    form.elements.language,
    [...languages].map((code) => [code, languageName(code)]),
  );
  if (voice ?? catalog.chosen) form.elements.language.value = (voice ?? catalog.chosen).languages[0];
  form.elements.name.value = voice?.name ?? "";
  form.elements.name.readOnly = Boolean(voice);
  $("clone-title").textContent = voice ? `Replace the recording of ${voice.name}` : "Clone a voice";
  $("clone-submit").textContent = voice ? "Replace" : "Add voice";
  // Among Pocket's models, the language chooses.
  const qwen = catalog.models.filter((model) => model.kind === "qwen" && model.clones);
  const choices = qwen.map(({ id }) => [id, catalog.describeModel(id)]);
  const pocket = catalog.models.some((model) => model.kind === "pocket" && model.clones);
  fillSelect(form.elements.model, pocket ? [["", "Automatic"], ...choices] : choices);
  $("clone-model-field").hidden = !qwen.length;
  if (qwen.some(({ id }) => id === voice?.model)) form.elements.model.value = voice.model;
  showTranscript();
  showObstacle();
  $("record-time").textContent = "";
  tell($("clone-message"), null);
  dialog.showModal();
}

export const replaceRecording = open;

$("clone-button").addEventListener("click", () => open(null));
button.addEventListener("click", () => {
  if (recorder) recorder.stop();
  else recorded = attempt($("clone-message"), record);
});
form.elements.model.addEventListener("change", showTranscript);
form.addEventListener("change", showObstacle);
$("clone-file").addEventListener("change", (event) => {
  takeWanted = false;
  recorder?.stop();
  $("record-time").textContent = "";
  useSample(event.target.files[0]);
});
dialog.addEventListener("close", () => {
  sending?.abort(); // The server stores nothing for a client that has left.
  recorder?.stop();
  useSample(null);
});
onSubmit(form, $("clone-message"), add);
