// Starts the page, asks for the key, and shows the view that the address names.

import { openAnnounce } from "./announce.js";
import { call, hasKey, useKey } from "./api.js";
import { catalog } from "./catalog.js";
import "./clone.js";
import { $, onSubmit, retract } from "./dom.js";
import { health } from "./health.js";
import { openLexicon } from "./lexicon.js";
import { player } from "./player.js";
import { openSettings } from "./settings.js";
import { openSpeak } from "./speak.js";
import "./status.js";
import "./voices.js";
// The sections of the Settings view, in their order.
import "./settings-languages.js";
import "./settings-targets.js";
import "./settings-scripts.js";
import "./settings-chimes.js";
import "./settings-quiet.js";
import "./settings-listening.js";
import "./settings-upkeep.js";

const VIEWS = new Map([
  ["#speak", openSpeak],
  ["#lexicon", openLexicon],
  ["#announce", openAnnounce],
  ["#status", () => health.check()],
  ["#settings", openSettings],
]);
let visit = null;
let shownFor = "";

function showView() {
  const view = VIEWS.has(location.hash) ? location.hash : "#speak";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === view ? "page" : null;
    $(`view-${link.hash.slice(1)}`).hidden = link.hash !== view || health.locked;
  }
  $("key-form").hidden = !health.locked;
  visit?.abort();
  visit = new AbortController();
  if (health.usable) VIEWS.get(view)(visit.signal);
  if (!health.locked) return;
  closeDialogs();
  $("key").focus();
}

/** This also ends a recording. */
function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

onSubmit($("key-form"), $("key-message"), async () => {
  const key = $("key").value.trim();
  if (!/^[!-~]+$/.test(key)) throw new Error("A key has no spaces or accents. Check what you typed.");
  useKey(key);
  if (!(await call("GET", "health")).models) {
    useKey("");
    throw new Error("That is not the key.");
  }
  $("key").value = "";
  await health.check();
});
$("forget-key").addEventListener("click", () => {
  useKey("");
  health.check();
});

health.addEventListener("change", () => {
  // Another tab, or a file in the voices folder, can change the list at any time.
  if (health.usable) catalog.refresh().catch(() => {});
  const access = `${health.usable} ${health.locked}`;
  $("forget-key").hidden = !hasKey();
  if (access === shownFor) return;
  shownFor = access;
  if (health.usable) retract("unreachable");
  showView();
});
for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
addEventListener("keydown", (event) => event.key === "Escape" && player.stop());
addEventListener("pagehide", closeDialogs);
addEventListener("hashchange", () => {
  player.stop();
  closeDialogs();
  showView();
  scrollTo(0, 0);
});
showView();
health.check();
