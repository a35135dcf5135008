// The dialog that records or takes a sample, and makes a voice of it.

import { call } from "./api.js";
import { catalog } from "./catalog.js";
import { $, attempt, fillSelect, languageName, onSubmit } from "./dom.js";
import { player } from "./player.js";

const MAX_SECONDS = 30;
// What helps a call makes a worse clone.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const [dialog, form, audio, button] = ["clone-dialog", "clone-form", "clone-audio", "record-button"].map($);
let sample = null;
let recorder = null;
let recorded = null;

function useSample(blob) {
  sample = blob;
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
    showRecording(true);
    await new Promise((resolve) => (recorder.onstop = resolve));
    if (dialog.open) useSample(new Blob(parts, { type: parts[0]?.type }));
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

async function add() {
  if (recorder) {
    recorder.stop();
    await recorded;
  }
  if (!sample) throw new Error("Record or upload a sample first.");
  const body = new FormData(form);
  body.set("audio_sample", sample);
  $("clone-submit").textContent = "Cloning…";
  try {
    const voice = await call("POST", "v1/audio/voices", body);
    dialog.close();
    $("voice-search").value = "";
    await catalog.refresh(voice.id);
  } finally {
    $("clone-submit").textContent = "Add voice";
  }
}

$("clone-button").addEventListener("click", () => {
  const languages = new Set(catalog.models.flatMap((model) => model.languages));
  player.stop();
  form.reset();
  fillSelect(form.elements.language, [...languages].map((code) => [code, languageName(code)]));
  if (catalog.chosen) form.elements.language.value = catalog.chosen.languages[0];
  // Among Pocket's models, the language chooses.
  const qwen = catalog.models.filter((model) => model.kind === "qwen" && model.clones);
  const choices = qwen.map(({ id }) => [id, catalog.describeModel(id)]);
  const pocket = catalog.models.some((model) => model.kind === "pocket" && model.clones);
  fillSelect(form.elements.model, pocket ? [["", "Automatic"], ...choices] : choices);
  $("clone-model-field").hidden = !qwen.length;
  showTranscript();
  $("record-time").textContent = "";
  $("clone-message").hidden = true;
  dialog.showModal();
});
button.addEventListener("click", () => {
  if (recorder) recorder.stop();
  else recorded = attempt($("clone-message"), record);
});
form.elements.model.addEventListener("change", showTranscript);
$("clone-file").addEventListener("change", (event) => useSample(event.target.files[0]));
dialog.addEventListener("close", () => {
  recorder?.stop();
  useSample(null);
});
onSubmit(form, $("clone-message"), add);
