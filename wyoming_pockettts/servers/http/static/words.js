// Putting values into words.

// The settings that this page can change, and the sections that have them.
const SECTIONS = {
  extra_model: "Languages",
  target: "Speakers and groups",
  speaker_volume: "Speakers and groups",
  speaker_lead_in: "Speakers and groups",
  room_speaker: "Speakers and groups",
  alarm_volume: "Speakers and groups",
  find_targets: "Speakers and groups",
  quiet_hours: "Quiet hours",
  quiet_entity: "Quiet hours",
  quiet_room: "Quiet hours",
  quiet_mode: "Quiet hours",
  quiet_volume: "Quiet hours",
  listener: "Listening",
};

/** A text as it is, or an error or problem as its cause, its cure and where its setting is. */
export function explain(what) {
  if (!what?.cause) return what?.message ?? String(what || "");
  const section = SECTIONS[what.setting];
  const place = section ? `See “${section}” under Settings.` : what.where;
  return [what.cause, what.cure, place].filter(Boolean).join(" ");
}

/** For searching: "zoe" finds "Zoë". */
export const withoutAccents = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

/** The time, and the day unless it is today. */
export function moment(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", ...(!today && { dateStyle: "medium" }) });
}

export const listed = (parts) => new Intl.ListFormat("en-GB").format(parts.filter(Boolean));

export function languageName(code) {
  try {
    return new Intl.DisplayNames(["en"], { type: "language" }).of(code.replace("_", "-"));
  } catch {
    return code;
  }
}

export const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

export const size = (bytes) =>
  bytes < 1e9 ? `${Math.max(1, Math.round(bytes / 1e6))} MB` : `${(bytes / 1e9).toFixed(1)} GB`;

export const timesRealTime = (speed) => (speed ? `${speed.toFixed(1)}× real time` : null);

export const count = (number, thing) => `${number} ${thing}${number === 1 ? "" : "s"}`;

/** The parts that there are, on one line. */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
