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
  showRows,
  tell,
  titled,
} from "./dom.js";
import { health } from "./health.js";
import { showChoices, speakers, ticked } from "./speakers.js";
import { count, dotted } from "./words.js";

const POLL_MS = 1000;
const DOUBLE_TAP_MS = 2000;
const TONES = {
  queued: "plain",
  playing: "live",
  done: "",
  failed: "bad",
  expired: "warn",
  cancelled: "plain",
  unknown: "plain",
};
const [form, message] = [$("announce-form"), $("announce-message")];
const fields = form.elements;
let rows = [];
let sentId = null;
let sentAt = -Infinity;
let asked = 0;

function showSpeakers() {
  const { targets, chimes } = speakers;
  const only = targets.length === 1 && !$("targets").children.length;
  const everywhere =
    targets.length > 1 && !targets.some(({ name }) => name === "all") ? [{ name: "all", label: "Everywhere" }] : [];
  showChoices($("targets"), [...everywhere, ...targets], only ? [targets[0].name] : undefined);
  $("no-targets").hidden = targets.length > 0;
  $("announce-send").disabled = !targets.length;
  const options = [["", "None"], ...chimes.map((name) => [name, name[0].toUpperCase() + name.slice(1)])];
  for (const select of [fields.chime, fields.end_chime]) fillSelect(select, options);
}

function messageRow(row) {
  const { text, chime, label, target, status, reason, urgent, open, repeats_left: left } = row;
  const words = text || (chime ? "A chime" : "A message");
  const where = label ?? target ?? "";
  const time = new Date(row.time).toLocaleTimeString([], { timeStyle: "short" });
  const stop = () => act("DELETE", `v1/announcements/rows/${encodeURIComponent(row.row)}`);
  return element(
    "li",
    {},
    titled(words, dotted(where, time, urgent && "urgent", open && left > 0 && count(left, "more time"))),
    badge(status, TONES[status]),
    open && iconButton("stop", `Stop “${words.slice(0, 40)}” on ${where}`, stop),
    ["failed", "expired"].includes(status) && note(reason, TONES[status]),
  );
}

/** On a phone the rows start below the screen, so the form tells what became of its own message. */
function showOutcome() {
  const own = rows.filter(({ id }) => id === sentId);
  const having = (...states) => own.filter(({ status }) => states.includes(status));
  const on = (some) => some.map(({ label, target }) => label ?? target).join(", ");
  const [waiting, playing, done, stopped, failed] = [
    ["queued"],
    ["playing"],
    ["done"],
    ["cancelled"],
    ["failed", "expired"],
  ].map((states) => having(...states));
  const parts = [
    playing.length && `Playing on ${on(playing)}.`,
    waiting.length && `Waiting for ${on(waiting)}.`,
    done.length && `Played on ${on(done)}.`,
    stopped.length && `${on(stopped)}: ${stopped[0].reason ?? "It was stopped."}`,
    failed.length && `Not played on ${on(failed)}. ${failed[0].reason ?? ""}`,
  ];
  const place = $("announce-outcome");
  const appears = place.hidden;
  tell(place, parts.filter(Boolean).join(" "), failed.length ? "bad" : "");
  if (appears && !place.hidden) place.scrollIntoView({ block: "center" });
}

function showMessages() {
  showRows($("messages"), rows, messageRow);
  $("announce-stop").disabled = !rows.some(({ open }) => open);
  showOutcome();
}

async function refresh() {
  const number = ++asked;
  const [{ announcements, quiet, home_assistant: home }] = await Promise.all([
    call("GET", "v1/announcements"),
    speakers.refresh(),
  ]);
  if (number !== asked) return;
  rows = announcements;
  $("quiet-now").hidden = !quiet;
  $("occupied-field").hidden = home.state === "off";
  tell($("home-problem"), home.problem, "warn");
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
  tell($("announce-outcome"), (sentId = null));
  if (!text && !fields.chime.value) throw new Error("Type a message, or choose a chime to send alone.");
  if (!targets.length && !fields.urgent.checked) throw new Error("Choose where it should be heard.");
  const { id } = await call("POST", "v1/announcements", {
    text,
    targets,
    voice: fields.voice.value || null,
    chime: fields.chime.value || false,
    priority: fields.urgent.checked ? "urgent" : "normal",
    ...(fields.end_chime.value && { end_chime: fields.end_chime.value }),
    ...(fields.occupied.checked && { occupied: true }),
    ...(volume && { speaker_volume: volume / 100 }),
    ...(times > 1 && { repeat: times, repeat_every: Number(fields.repeat_every.value) }),
  });
  [sentId, sentAt] = [id, performance.now()];
  // What would disturb the house holds for one message only.
  fields.urgent.checked = false;
  fields.speaker_volume.value = "";
  fields.repeat.value = 1;
  await refresh();
}

onSubmit(form, message, announce);
form.addEventListener("input", () => (sentAt = -Infinity));
form.addEventListener("invalid", ({ target }) => target.closest("details")?.toggleAttribute("open", true), true);
$("announce-stop").addEventListener("click", () => act("POST", "v1/announcements/stop", {}));
speakers.addEventListener("change", showSpeakers);
catalog.addEventListener("list", () => {
  fillSelect(fields.voice, [["", "Default"], ...catalog.voices.map((voice) => [voice.id, voice.name])]);
});
health.addEventListener("change", () => {
  if (health.usable) return;
  rows = rows.map((row) => (row.open ? { ...row, open: false, status: "unknown" } : row));
  showMessages();
});

// The banner tells of a server that is away.
export const openAnnounce = (signal) => repeat(signal, POLL_MS, () => refresh().catch(() => {}));
