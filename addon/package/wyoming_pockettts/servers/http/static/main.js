// Starts the page: the key, the views, and watching the server.

import { openAnnounce } from "./announce.js";
import { call, useKey } from "./api.js";
import { catalog } from "./catalog.js";
import "./clone.js";
import { $, onSubmit } from "./dom.js";
import { openLexicon } from "./lexicon.js";
import { player } from "./player.js";
import { openSpeak } from "./speak.js";
import { showHealth } from "./status.js";
import "./voices.js";

const VIEWS = new Map([
  ["#speak", openSpeak],
  ["#lexicon", openLexicon],
  ["#announce", openAnnounce],
  ["#status", watch],
]);
const OFFLINE = { state: "offline", cause: "The server cannot be reached. This page keeps trying." };
let health = OFFLINE;
let visit = null;
let timer = 0;

const currentView = () => (VIEWS.has(location.hash) ? location.hash : "#speak");
const isUsable = () => Boolean(health.models); // Without the key, /health tells only the state.

function showView() {
  const view = currentView();
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === view ? "page" : null;
    $(`view-${link.hash.slice(1)}`).hidden = link.hash !== view;
  }
  visit?.abort();
  visit = new AbortController();
  if (isUsable()) VIEWS.get(view)(visit.signal);
}

async function watch() {
  const news = await call("GET", "health").catch(() => OFFLINE);
  const [wasUsable, before] = [isUsable(), health];
  health = news;
  showHealth(health);
  if (isUsable() && (!wasUsable || before.speaking !== health.speaking)) catalog.refresh().catch(() => {});
  if (isUsable() && !wasUsable) showView();
  if (!isUsable() && health !== OFFLINE && !$("key-dialog").open) $("key-dialog").showModal();
  clearTimeout(timer);
  const calm = health.state === "ready" && currentView() !== "#status";
  if (!document.hidden) timer = setTimeout(watch, calm ? 15_000 : 1500);
}

onSubmit($("key-form"), $("key-message"), async () => {
  useKey($("key").value.trim());
  await watch();
  if (!isUsable()) throw new Error(health === OFFLINE ? OFFLINE.cause : "That is not the key.");
  $("key-dialog").close();
});
for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
addEventListener("keydown", (event) => event.key === "Escape" && player.stop());
addEventListener("hashchange", () => {
  player.stop();
  showView();
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", () => document.hidden || watch());
showView();
watch();
