// The view that sends an announcement and follows it.

import { call, listen } from "./api.js";
import { catalog } from "./catalog.js";
import { $, attempt, badge, element, fillSelect, hint, onSubmit } from "./dom.js";

const SHOWN_EVENTS = 50;
const RECONNECT_MS = 3000;
const TONES = { queued: "plain", playing: "", done: "", failed: "bad", expired: "warn", cancelled: "warn" };
const NO_TARGETS = "There are no speakers yet. Add one with --target, or connect Home Assistant.";
const [message, events] = [$("announce-message"), $("events")];
const sent = new Map(); // Events carry no text, so only this page's own can be named.

const chosenTargets = () => [...$("targets").querySelectorAll(":checked")].map((box) => box.value);

function targetBox({ name, kind }, checked) {
  const box = element("input", { type: "checkbox", value: name, checked });
  return element("label", { className: "check" }, box, name, hint(kind));
}

async function showTargets() {
  const { targets, chimes } = await call("GET", "v1/announcements/targets");
  const chosen = chosenTargets();
  const boxes = targets.map((target) => targetBox(target, chosen.includes(target.name) || targets.length === 1));
  $("targets").replaceChildren(...(boxes.length ? boxes : [hint(NO_TARGETS)]));
  fillSelect($("announce-chime"), [["", "Default"], ["/", "None"], ...chimes.map((name) => [name, name])]);
}

function showEvent({ id, target, status, reason, time }) {
  const about = [new Date(time).toLocaleTimeString(), reason ?? sent.get(id)].filter(Boolean).join(" · ");
  const words = element("div", { className: "grow" }, element("strong", {}, target ?? "Announcement"), hint(about));
  events.prepend(element("li", {}, words, badge(status, TONES[status])));
  events.children[SHOWN_EVENTS]?.remove();
}

async function announce() {
  const [text, targets, chime] = [$("announce-text").value, chosenTargets(), $("announce-chime").value];
  if (!targets.length) throw new Error("Choose where it should be heard.");
  const id = `page-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
  sent.set(id, text.slice(0, 80));
  await call("POST", "v1/announcements", {
    id,
    text,
    targets,
    voice: $("announce-voice").value || null,
    chime: chime === "/" ? false : chime || null, // No file is named "/".
    priority: $("announce-urgent").checked ? "urgent" : "normal",
  });
}

onSubmit($("announce-form"), message, announce);
$("announce-stop").addEventListener("click", () => attempt(message, () => call("POST", "v1/announcements/stop", {})));
catalog.addEventListener("list", () => {
  fillSelect($("announce-voice"), [["", "Default"], ...catalog.voices.map((voice) => [voice.id, voice.name])]);
});

/** Follows the events until the view is left. */
export async function openAnnounce(signal) {
  await attempt(message, showTargets);
  while (!signal.aborted) {
    events.replaceChildren();
    // The banner tells of a server that is away.
    await listen("v1/announcements/events?replay=true", signal, showEvent).catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}
