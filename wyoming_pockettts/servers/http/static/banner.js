// What every view shows of the server's health: a badge, and one line that unfolds.

import { $, element, setText, showRows, worded } from "./dom.js";
import { health } from "./health.js";
import { size } from "./words.js";

const HOME_TROUBLES = {
  token_refused: "Home Assistant has refused the token, so its speakers cannot be used.",
  unreachable: "Home Assistant cannot be reached, so its speakers cannot be used.",
};

export const isDownloading = (model) => model.state === "downloading" && model.total > 0;
export const share = (model) => `${Math.round(model.done / 1e6)} of ${size(model.total)}`;

/** The state in a word, its tone, and a line about it unless all is well. */
export function verdict() {
  const { state, speaking, standby, models, pace, home_assistant: home, settings_problems: problems } = health.now;
  if (health.offline) return ["offline", "bad", "The server cannot be reached. This page keeps trying."];
  if (!health.usable) return [health.locked ? "locked" : "connecting", "plain"];
  const download = models.find(isDownloading);
  const progress = download && `Downloading ${download.name}: ${share(download)}.`;
  if (state === "degraded" && !speaking) return ["cannot speak", "bad", progress ?? "Nothing can speak just now."];
  if (standby) return ["standby", "warn", progress ?? "The standby is speaking, as the chosen model cannot."];
  if (state === "degraded") return ["degraded", "warn", progress ?? "It speaks, but something is wrong."];
  if (state !== "ready") return [state, "plain", progress ?? "Preparing the model. Speech starts when it is ready."];
  if (pace.slow) return ["slow", "warn", progress ?? "This machine is too slow for the model."];
  if (HOME_TROUBLES[home.state]) return ["ready", "warn", progress ?? HOME_TROUBLES[home.state]];
  if (problems.length) return ["ready", "warn", progress ?? "Some settings are not in use."];
  return ["ready", "", progress];
}

health.addEventListener("change", () => {
  const [word, tone, line] = verdict();
  const { cause, models, pace, home_assistant: home, settings_problems: problems = [] } = health.now;
  const download = models?.find(isDownloading);
  const details = [cause, pace?.slow && pace.advice, HOME_TROUBLES[home?.state] && home.problem, ...problems].filter(
    Boolean,
  );
  $("state").className = `badge ${tone}`;
  setText($("state"), word);
  $("banner").hidden = !line;
  $("banner").className = `note ${tone === "plain" ? "" : tone}`;
  $("banner").classList.toggle("bare", !details.length);
  setText($("banner-line"), line ?? "");
  // A fault in a file of settings names that file's own keys, so it is shown as it is.
  showRows($("banner-details"), details, (text) =>
    element("p", {}, ...(problems.includes(text) ? [text] : worded(text))),
  );
  $("banner-progress").hidden = !download;
  if (download) $("banner-progress").value = download.done / download.total;
});
