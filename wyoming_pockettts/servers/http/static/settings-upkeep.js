// Looking after the server: the checks of `doctor`, the cached speech, and backups.

import { call, formOf, request } from "./api.js";
import { cacheNote, catalog } from "./catalog.js";
import { attempt, badge, element, messagePlace, saveFile, showRows, tell, worded } from "./dom.js";
import { health } from "./health.js";
import { button, section, stored } from "./settings.js";
import { count, listed } from "./words.js";

const RESULTS = { fail: ["failed", "bad"], warn: ["warning", "warn"], ok: ["OK", ""] };
const findings = element("ul", { className: "list", hidden: true });
const file = element("input", { type: "file", accept: ".zip,application/zip", hidden: true, ariaLabel: "Backup file" });

/** A card that does one thing at a time. Each action returns its message, and perhaps a tone. */
function actionCard(title, about, ...controls) {
  const [row, message] = [element("div", { className: "row" }, ...controls), messagePlace()];
  const card = section(title, undefined, about);
  card.append(row, message);
  const work = async (meanwhile, action) => {
    if (row.ariaBusy === "true") return;
    row.ariaBusy = "true"; // Disabling its buttons would lose the keyboard's place.
    await attempt(message, async () => {
      tell(message, meanwhile, "plain");
      const [outcome, tone = ""] = (await action()) ?? [];
      tell(message, outcome, tone);
    });
    row.ariaBusy = "false";
  };
  return Object.assign(card, { work });
}

function findingRow({ check: name, status, detail, ...advice }) {
  return element(
    "li",
    {},
    element("strong", { className: "grow capital" }, name),
    badge(...RESULTS[status]),
    element("p", { className: "hint whole" }, ...worded({ cause: detail, ...advice })),
  );
}

async function check() {
  findings.hidden = true;
  const { checks } = await call("POST", "v1/checks");
  const worstFirst = Object.keys(RESULTS).flatMap((status) => checks.filter((each) => each.status === status));
  showRows(findings, worstFirst, findingRow);
  findings.hidden = false;
}

async function forget() {
  const { deleted } = await call("DELETE", "v1/cache");
  return [`Forgot ${count(deleted, "sentence")}. ${cacheNote() || ""}`];
}

async function download() {
  const response = await request("GET", "v1/backup");
  saveFile(await response.blob(), response.headers.get("Content-Disposition").match(/"(.*)"/)[1]);
}

async function restore(backup) {
  const hoursBefore = stored.values.quiet_hours;
  const send = (replace) => call("POST", "v1/backup/restore", formOf({ replace, backup }));
  const report = await send(false).catch((error) => {
    if (error.code !== "conflict") throw error;
    return confirm(`${error.cause} Go on?`) && send(true);
  });
  if (!report) return ["Nothing was restored.", "plain"];
  const { voices, chimes, lexicon, settings, problems } = report;
  const parts = [
    voices && count(voices, "voice"),
    chimes && count(chimes, "chime"),
    lexicon && "the lexicon",
    settings.length && "the settings",
  ];
  await Promise.all([stored.refresh(), catalog.refresh()]);
  const hours = stored.values.quiet_hours;
  const lines = [`Restored ${listed(parts) || "an empty backup"}.`, hours && !hoursBefore && `Quiet hours are on: ${hours}.`];
  return [[...lines, ...problems].filter(Boolean).join("\n"), problems.length ? "warn" : ""];
}

const checks = actionCard(
  "Checks",
  "Looks at the machine, the models, your files and the connections.",
  button("Run the checks", { onclick: () => checks.work("Checking. This takes some seconds.", check) }),
);
checks.append(findings);
health.addEventListener("change", () => (findings.hidden ||= !health.usable));

const backups = actionCard(
  "Backup",
  "One file with your voices, lexicon, chimes and these settings. It holds the recordings, so keep it private.",
  button("Download a backup", { onclick: () => backups.work("Making the backup…", download) }),
  button("Restore…", { onclick: () => file.click() }),
  file,
);
file.addEventListener("change", async () => {
  if (file.files.length) await backups.work("Restoring…", () => restore(file.files[0]));
  file.value = "";
});

const cache = actionCard(
  "Cached speech",
  "What the house has said is kept as audio, so that it plays at once the next time.",
  button("Forget all cached speech", { onclick: () => cache.work("Forgetting…", forget) }),
);
