// The view that sends an announcement, and shows what each speaker does with each message.

import { call } from "./api.js";
import { catalog } from "./catalog.js";
import {
  $,
  attempt,
  badge,
  element,
  fillSelect,
  iconButton,
  note,
  onSubmit,
  repeat,
  setText,
  showRows,
  singleClick,
  tell,
  titled,
} from "./dom.js";
import { health } from "./health.js";
import { showChoices, speakers, ticked } from "./speakers.js";
import { count, dotted, moment } from "./words.js";

const POLL_MS = 1000;
const DOUBLE_TAP_MS = 2000;
const SETTLE_MS = 900; // The page scrolls only once a double tap is over.
const TONES = {
  queued: "plain",
  playing: "live",
  done: "",
  failed: "bad",
  expired: "warn",
  cancelled: "plain",
  duplicate: "plain",
  unknown: "plain",
};
const [form, message] = [$("announce-form"), $("announce-message")];
const fields = form.elements;
const NO_OPTIONS = $("announce-options").textContent;
let rows = [];
let sentId = null;
let sentAt = -Infinity;
let asked = 0;
let touchedAt = -Infinity;
let attemptKey = null; // Until the server has answered, so that sending again does not say it twice.

function showSpeakers() {
  const { targets, chimes } = speakers;
  const only = targets.length === 1 && !$("targets").querySelector("input");
  const everywhere =
    targets.length > 1 && !targets.some(({ name }) => name === "all") ? [{ name: "all", label: "Everywhere" }] : [];
  showChoices($("targets"), [...everywhere, ...targets], only ? [targets[0].name] : undefined);
  $("no-targets").hidden = targets.length > 0;
  $("announce-send").disabled = !targets.length;
  const options = [["", "None"], ...chimes.map((name) => [name, name[0].toUpperCase() + name.slice(1)])];
  for (const select of [fields.chime, fields.end_chime]) fillSelect(select, options);
}

const isFailing = ({ status, code }) => status === "queued" && code && code !== "quiet_hours";
const toneOf = (row) => (row.partial || isFailing(row) ? "warn" : TONES[row.status]);
const placeOf = ({ label, target }) => label ?? target ?? "";

function messageRow(row) {
  const { text, chime, end_chime: endChime, status, reason, urgent, open, repeats_left: left, times_said: said } = row;
  const words = text || (chime || endChime ? "A chime" : "A message");
  const stop = singleClick(() => act("DELETE", `v1/announcements/rows/${encodeURIComponent(row.row)}`));
  const times = said > (status === "done" && !open ? 1 : 0) && `said ${count(said, "time")}`;
  const about = dotted(placeOf(row), moment(row.time), urgent && "urgent", times, open && left > 0 && `${left} to come`);
  return element(
    "li",
    {},
    titled(words, about),
    badge(row.partial && status === "done" ? "in part" : status, toneOf(row)),
    open && iconButton("stop", `Stop “${words.slice(0, 40)}” on ${placeOf(row)}`, stop),
    note(reason && { cause: reason, setting: row.setting, where: row.where }, ["bad", "warn"].includes(toneOf(row)) ? toneOf(row) : "plain"),
  );
}

/** What became of a message at a speaker, as the words before that speaker's name. */
function fateOf({ status, partial, times_said: said }) {
  if (status === "playing") return "Playing on";
  if (status === "done") return partial ? "Played only in part on" : "Played on";
  if (said) return `Played ${count(said, "time")} on`;
  return { queued: "Waiting for", cancelled: "Stopped on", unknown: "No news from" }[status] ?? "Not played on";
}

/** On a phone the rows start below the screen, so the form tells what became of its own message. */
function showOutcome() {
  const own = rows.filter(({ id }) => sentId && id === sentId);
  if (!own.length) return;
  const same = (one) => (other) => fateOf(one) === fateOf(other) && one.reason === other.reason;
  const lines = own.map((row) => `${fateOf(row)} ${own.filter(same(row)).map(placeOf).join(", ")}. ${row.reason ?? ""}`);
  const tones = own.map((row) => (row.reason && !row.open && toneOf(row) === "plain" ? "warn" : toneOf(row)));
  const tone = ["bad", "warn", "plain"].find((each) => tones.includes(each)) ?? "";
  tell($("announce-outcome"), [...new Set(lines)].join("\n"), tone);
}

function showMessages() {
  const list = $("messages");
  // Nothing moves under a finger that may tap again.
  const held = performance.now() - touchedAt < DOUBLE_TAP_MS;
  const shown = held ? [...list.children].flatMap(({ key }) => rows.filter(({ row }) => row === key)) : rows;
  showRows(list, shown, (row) => Object.assign(messageRow(row), { key: row.row }));
  $("announce-stop").disabled = !rows.some(({ open }) => open);
  showOutcome();
}

/** What is set in the fold shows on its label, so that nothing acts unseen. */
function showOptions() {
  const { occupied, repeat: times, speaker_volume: volume, end_chime: endChime } = fields;
  const options = dotted(
    occupied.checked && "Only occupied rooms",
    times.value > 1 && `${times.value} times`,
    volume.value && `At ${volume.value}%`,
    endChime.value && "End chime",
  );
  setText($("announce-options"), options || NO_OPTIONS);
}

async function refresh() {
  const number = ++asked;
  const [{ announcements, quiet_now: quiet, home_assistant: home }] = await Promise.all([
    call("GET", "v1/announcements"),
    speakers.refresh(),
  ]);
  if (number !== asked) return;
  rows = announcements;
  $("quiet-now").hidden = !quiet;
  $("occupied-field").hidden = home.state === "off";
  $("messages").dataset.empty = "Each message shows here, for each of its speakers.";
  showMessages();
}

function act(...request) {
  return attempt($("messages-message"), async () => {
    await call(...request);
    await refresh();
  });
}

async function announce() {
  if (performance.now() - sentAt < DOUBLE_TAP_MS) return;
  const [text, targets] = [fields.text.value.trim(), ticked($("targets"))];
  const [volume, times] = [fields.speaker_volume.value, Number(fields.repeat.value)];
  if (!text && !fields.chime.value && !fields.end_chime.value) {
    throw new Error("Type a message, or choose a chime to send alone.");
  }
  if (!targets.length && !fields.urgent.checked) throw new Error("Choose where it should be heard.");
  const body = {
    text,
    ...(targets.length && { targets }),
    voice: fields.voice.value || null,
    chime: fields.chime.value || false,
    priority: fields.urgent.checked ? "urgent" : "normal",
    ...(fields.end_chime.value && { end_chime: fields.end_chime.value }),
    ...(fields.occupied.checked && { occupied: true }),
    ...(volume && { speaker_volume: volume / 100 }),
    ...(times > 1 && { repeat: times, repeat_every: Number(fields.repeat_every.value) }),
  };
  attemptKey ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  const { id } = await call("POST", "v1/announcements", body, null, { "Idempotency-Key": attemptKey });
  [sentId, sentAt, attemptKey] = [id, performance.now(), null];
  // What would disturb the house, or is out of sight, holds for one message only.
  fields.urgent.checked = fields.occupied.checked = false;
  fields.speaker_volume.value = fields.end_chime.value = "";
  fields.repeat.value = 1;
  showOptions();
  tell($("announce-outcome"), "Sent.", "plain");
  setTimeout(() => $("announce-outcome").scrollIntoView({ block: "nearest" }), SETTLE_MS);
  await refresh().catch(() => {});
}

onSubmit(form, message, () =>
  announce().catch((error) => {
    tell($("announce-outcome"), (sentId = null)); // It told of the message before.
    if (error.status) attemptKey = null;
    throw error;
  }),
);
form.addEventListener("input", () => {
  [sentAt, attemptKey] = [-Infinity, null];
  showOptions();
});
$("messages").addEventListener("pointerdown", () => (touchedAt = performance.now()));
form.addEventListener("invalid", ({ target }) => target.closest("details")?.toggleAttribute("open", true), true);
$("announce-stop").addEventListener("click", singleClick(() => act("POST", "v1/announcements/stop", {})));
speakers.addEventListener("change", showSpeakers);
catalog.addEventListener("list", () => {
  fillSelect(fields.voice, [["", "Default"], ...catalog.voices.map((voice) => [voice.id, voice.name])]);
});
health.addEventListener("change", () => {
  tell($("home-problem"), health.now.problems?.find(({ subject }) => subject === "home_assistant"), "warn");
  if (health.usable) return;
  rows = rows.map((row) => (row.open ? { ...row, open: false, status: "unknown" } : row));
  showMessages();
});

// The banner tells of a server that is away.
export const openAnnounce = (signal) => repeat(signal, POLL_MS, () => refresh().catch(() => {}));
