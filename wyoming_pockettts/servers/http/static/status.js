// The server's health: the Status view, and the badge and banner of every view.

import { ENGINES } from "./catalog.js";
import { $, badge, element, note, setText, showRows, svg, titled, worded } from "./dom.js";
import { health } from "./health.js";
import { count, dotted, duration, languageName, size, timesRealTime } from "./words.js";

const TONES = { ready: "", failed: "bad", offline: "bad" };
const PLOT = { height: 170, left: 58, margin: 10, fewestBars: 30 };
let models = [];

export const stateBadge = (state) => badge(state === "unloaded" ? "resting" : state, TONES[state] ?? "plain");

export const isDownloading = (model) => model.state === "downloading" && model.total > 0;
export const share = (model) => `${Math.round(model.done / 1e6)} of ${size(model.total)}`;

/** The state in a word, its tone, and a line about it unless all is well. */
function verdict() {
  const { state, speaking, standby, pace, problems } = health.now;
  if (health.offline) return ["offline", "bad", "The server cannot be reached. This page keeps trying."];
  if (!health.usable) return [health.locked ? "locked" : "connecting", "plain"];
  if (state === "degraded" && !speaking) return ["cannot speak", "bad", "Nothing can speak just now."];
  if (standby) return ["standby", "warn", "The standby is speaking, as the chosen model cannot."];
  if (state === "degraded") return ["degraded", "warn", "It speaks, but something is wrong."];
  if (state !== "ready") return [state, "plain", "Preparing the model. Speech starts when it is ready."];
  if (pace.slow) return ["slow", "warn", "This machine is too slow for the model."];
  if (problems.length) return ["ready", "warn", `It speaks, but has ${count(problems.length, "problem")}.`];
  return ["ready", ""];
}

function showBanner() {
  const { problems = [] } = health.now;
  const download = health.now.models?.find(isDownloading);
  const [word, tone, line] = verdict();
  $("state").className = `badge ${tone}`;
  setText($("state"), word);
  $("banner").hidden = !line && !download;
  $("banner").className = `note ${tone === "plain" ? "" : tone}`;
  $("banner").classList.toggle("bare", !problems.length);
  setText($("banner-line"), download ? `Downloading ${download.name}: ${share(download)}.` : (line ?? ""));
  showRows($("banner-details"), problems, (problem) => element("p", {}, ...worded(problem)));
  $("banner-progress").hidden = !download;
  if (download) $("banner-progress").value = download.done / download.total;
}

health.addEventListener("change", () => {
  const { now } = health;
  showBanner();
  $("problems").dataset.empty = health.usable ? (verdict()[2] ?? "There are none.") : "The server has not answered.";
  showRows($("problems"), now.problems ?? [], (problem) => element("li", {}, note(problem, "warn")));
  $("view-status").classList.toggle("stale", !health.usable);
  models = health.usable
    ? now.models.map((model) => ({
        ...model,
        role: model.name === now.speaking && (now.standby ? "standing in" : "default"),
      }))
    : models.map(({ name, kind, languages }) => ({ name, kind, languages, state: "offline" }));
  // An error has its own row, so that a selection in it outlasts the progress beside it.
  const rows = models.flatMap(({ error, ...model }) => (error ? [model, { error }] : [model]));
  showRows($("models"), rows, (row) =>
    row.error ? element("li", { className: "attached" }, note(row.error)) : modelRow(row),
  );
  showRows($("notices"), (now.notices ?? []).toReversed(), (notice) =>
    element("li", {}, element("p", {}, ...worded(notice))),
  );
  $("notices").parentElement.hidden = !now.notices?.length;
  if (!health.usable) return;
  setText($("pace-speed"), timesRealTime(now.pace.speed) ?? "Not measured yet");
  for (const name of ["gaps", "waits"]) setText($(`pace-${name}`), String(now.pace[name]));
  setText($("version"), now.version);
  showAddress(now.wyoming);
  plot(now.latency);
});

function modelRow(model) {
  const about = dotted(
    ENGINES[model.kind],
    model.languages.map(languageName).join(", "),
    isDownloading(model) && share(model),
    timesRealTime(model.speed),
  );
  return element(
    "li",
    {},
    titled(model.name, about),
    model.role && badge(model.role, "plain"),
    stateBadge(model.state),
    isDownloading(model) && element("progress", { value: model.done / model.total, ariaLabel: model.name }),
  );
}

function showAddress(wyoming) {
  $("connect").hidden = !wyoming;
  const words = !wyoming
    ? "This server was started without a network port for Home Assistant."
    : wyoming.local_only
      ? "This server was started so that only its own machine can reach it:"
      : "If it has not found this server by itself, add the Wyoming Protocol integration under Settings, Devices & services, and enter:";
  setText($("connect-hint"), words);
  for (const name of ["host", "port"]) setText($(`wyoming-${name}`), String(wyoming?.[name] ?? ""));
}

/** A round number that is at least `value`. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return [2, 4, 6, 10].find((step) => step * unit >= value) * unit;
}

function plot(timings) {
  const seconds = timings.map((timing) => timing.first_audio_seconds);
  const median = [...seconds].sort((a, b) => a - b)[seconds.length >> 1];
  $("latency-summary").textContent = seconds.length ? `Usually ${duration(median)}` : "Nothing has been spoken yet";
  const width = Math.max($("latency").clientWidth, 2 * PLOT.left);
  const top = roundUp(Math.max(0.01, ...seconds));
  const y = (value) => PLOT.margin + (1 - value / top) * (PLOT.height - 2 * PLOT.margin);
  const step = (width - PLOT.left) / Math.max(PLOT.fewestBars, seconds.length);
  const grid = [0, top / 2, top].flatMap((value) => [
    svg("line", { x1: PLOT.left, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { x: PLOT.left - 8, y: y(value) + 4, "text-anchor": "end" }, duration(value)),
  ]);
  const bars = timings.map(({ at, first_audio_seconds: value }, index) => {
    const height = Math.max(1, y(0) - y(value));
    const box = { x: PLOT.left + index * step, y: y(0) - height, width: 0.7 * step, height, rx: 2 };
    return svg("rect", box, svg("title", {}, `${duration(value)} at ${new Date(at * 1000).toLocaleTimeString()}`));
  });
  $("latency").replaceChildren(...grid, ...bars);
}
