// Saving a backup, and restoring one.

import { call, formOf, request } from "./api.js";
import { catalog } from "./catalog.js";
import { attempt, element, messagePlace, saveFile, tell } from "./dom.js";
import { button, section, stored } from "./settings.js";
import { count, listed } from "./words.js";

const ABOUT =
  "One file with your voices, lexicon, chimes and these settings. It holds the recordings, so keep it private.";
const message = messagePlace();
const file = element("input", { type: "file", accept: ".zip,application/zip", hidden: true, ariaLabel: "Backup file" });
const buttons = [
  button("Download a backup", { onclick: () => work("Making the backup…", download) }),
  button("Restore…", { onclick: () => file.click() }),
];

function work(meanwhile, action) {
  return attempt(message, async () => {
    const pressed = document.activeElement;
    for (const each of buttons) each.disabled = true;
    tell(message, meanwhile, "plain");
    try {
      await action();
    } finally {
      for (const each of buttons) each.disabled = false;
      if (document.activeElement === document.body) pressed.focus({ preventScroll: true });
    }
  });
}

async function download() {
  const response = await request("GET", "v1/backup");
  saveFile(await response.blob(), response.headers.get("Content-Disposition").match(/"(.*)"/)[1]);
  tell(message, null);
}

async function restore(backup) {
  const send = (replace) => call("POST", "v1/backup/restore", formOf({ replace, backup }));
  const report = await send(false).catch((error) => {
    if (error.code !== "conflict") throw error;
    return confirm(`${error.cause} Go on?`) && send(true);
  });
  if (!report) return tell(message, "Nothing was restored.", "plain");
  const { voices, chimes, lexicon, settings, problems } = report;
  const parts = [
    voices && count(voices, "voice"),
    chimes && count(chimes, "chime"),
    lexicon && "the lexicon",
    settings.length && "the settings",
  ];
  await Promise.all([stored.refresh(), catalog.refresh()]);
  const restored = `Restored ${listed(parts) || "an empty backup"}.`;
  tell(message, [restored, ...problems].join("\n"), problems.length ? "warn" : "");
}

file.addEventListener("change", async () => {
  if (file.files.length) await work("Restoring…", () => restore(file.files[0]));
  file.value = "";
});
section("Backup", undefined, ABOUT).append(element("div", { className: "row" }, ...buttons, file), message);
