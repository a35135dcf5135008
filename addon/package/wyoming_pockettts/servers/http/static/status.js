// The server's health: the badge and banner on every view, and the Status view.

import { ENGINES } from "./catalog.js";
import { $, badge, duration, element, hint, languageName, svg } from "./dom.js";

const TONES = { ready: "", degraded: "warn", failed: "bad", offline: "bad" };
const PLOT = { height: 170, left: 58, margin: 10, fewestBars: 30 };

const tone = (state) => TONES[state] ?? "plain";
const megabytes = (bytes) => Math.round(bytes / 1e6);
const share = (model) => `${megabytes(model.done)} of ${megabytes(model.total)} MB`;
const isDownloading = (model) => model.state === "downloading" && model.total > 0;

function bannerText(health, download) {
  const standby = health.standby && `Piper (${health.speaking}) is speaking in place of the chosen model.`;
  const downloading = download && `Downloading ${download.name}: ${share(download)}.`;
  const starting = health.state === "starting" && "The model is being prepared. Speech starts when it is ready.";
  return [standby, health.cause, downloading, starting].filter(Boolean).join("\n");
}

export function showHealth(health) {
  const download = health.models?.find(isDownloading);
  const text = bannerText(health, download);
  $("state").className = `badge ${tone(health.state)}`;
  if ($("state").textContent !== health.state) $("state").textContent = health.state;
  $("banner").hidden = !text;
  $("banner").className = `note ${health.cause ? tone(health.state) : ""}`;
  $("banner-text").textContent = text;
  $("banner-progress").hidden = !download;
  if (download) $("banner-progress").value = download.done / download.total;
  if (!health.models) return;
  $("models").replaceChildren(...health.models.map((model) => modelRow(model, health)));
  $("notices").replaceChildren(...health.notices.map((notice) => element("li", {}, notice)).reverse());
  $("version").textContent = health.version;
  showAddress(health.wyoming);
  plot(health.latency);
}

function modelRow(model, health) {
  const about = [ENGINES[model.kind], model.languages.map(languageName).join(", "), isDownloading(model) && share(model)];
  return element(
    "li",
    {},
    element("div", { className: "grow" }, element("strong", {}, model.name), hint(about.filter(Boolean).join(" · "))),
    model.name === health.speaking && badge(health.standby ? "standing in" : "default", "plain"),
    badge(model.state, tone(model.state)),
    isDownloading(model) && element("progress", { value: model.done / model.total, ariaLabel: model.name }),
    model.error && element("p", { className: "note bad whole" }, model.error),
  );
}

function showAddress(wyoming) {
  $("connect").hidden = !wyoming;
  $("connect-hint").textContent = !wyoming
    ? "Wyoming is not on a TCP port. Start the server with --uri tcp://0.0.0.0:10200."
    : wyoming.local_only
      ? "Only this machine can reach the Wyoming port. For others, start with --uri tcp://0.0.0.0:10200."
      : "If it has not found this server by itself, add the Wyoming Protocol integration under Settings, Devices & services, and enter:";
  // Writing the same text again would undo the user's selection.
  for (const name of ["host", "port"]) {
    const [place, text] = [$(`wyoming-${name}`), String(wyoming?.[name] ?? "")];
    if (place.textContent !== text) place.textContent = text;
  }
}

/** A round number that is at least `value`. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return [2, 4, 6, 10].find((step) => step * unit >= value) * unit;
}

function plot(timings) {
  const seconds = timings.map((timing) => timing.first_audio_seconds);
  const median = [...seconds].sort((a, b) => a - b)[seconds.length >> 1];
  $("latency-summary").textContent = seconds.length
    ? `Median ${duration(median)}, of the last ${seconds.length}`
    : "Nothing has been spoken yet";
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
