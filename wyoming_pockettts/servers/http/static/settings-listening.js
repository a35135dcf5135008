// Listening: the speech-to-text service, the listening check, and the replies that it mishears.

import { call, request } from "./api.js";
import { attempt, badge, element, iconButton, messagePlace, note, onSubmit, saveFile, setText, showRows, tell, titled, worded } from "./dom.js";
import { Draft, button, field, folded, onLeave, section, stored } from "./settings.js";
import { dotted, languageName, moment } from "./words.js";

const VERDICTS = { understood: ["understood", ""], not_understood: ["not understood", "bad"], failed: ["failed", "bad"], skipped: ["not checked", "warn"] };
const STATES = {
  fixed_seed: "Short replies are not checked, because a fixed seed is set.",
  no_cache: "Short replies are not checked, because the cache is off.",
  no_language: "Short replies are not checked, because no voice assistant uses this service in a language that can be checked.",
  waiting: "Short replies are heard once while the house is quiet, and made again if they were wrong.",
};

const address = element("input", { autocomplete: "off", spellcheck: false, autocapitalize: "off" });
const on = element("input", { type: "checkbox" });
const save = button("Save", { type: "submit" });
const status = element("p", { className: "hint", role: "status" });
const [message, failure] = [messagePlace(), messagePlace()];
const form = element("form", {}, element("label", { className: "check" }, on, "Check speech by listening"), field("Speech-to-text service", address), element("div", { className: "row" }, save));
const [problems, misheard, results] = [element("div"), element("ul", { className: "list" }), element("div")];
const misheardHelp = element("p", { className: "hint" }, "No take of these was heard right, which is often the listener’s fault. If one sounds wrong to you too, respell it in the ", element("a", { href: "#lexicon" }, "lexicon"), ".");
const misheardBox = folded("", element("div", {}, misheardHelp, misheard));
const run = button("Run the listening check", { onclick: () => attempt(message, async () => show(await call(state.running ? "DELETE" : "POST", "v1/listening/check"))) });
const download = button("Save a report", { onclick: () => attempt(message, async () => saveFile(await fetchFile("report"), "listening-report.json")) });
const checked = element("p", { className: "hint" });
const audio = new Audio();
let state = {};

const fetchFile = async (path) => (await request("GET", `v1/listening/${path}`)).blob();
const heardAs = (heard) => (heard ? `Heard as “${heard.slice(0, 120)}”` : "Nothing was heard");
const listed = (label, words) => words.length && `${label}: ${words.slice(0, 12).join(" ")}`;

async function hear(path) {
  const sound = await fetchFile(path);
  URL.revokeObjectURL(audio.src);
  audio.src = URL.createObjectURL(sound);
  await audio.play();
}

const player = (text, path) => iconButton("play", `Hear “${text}”`, () => attempt(message, () => hear(path)));

function lineRow({ text, heard, errors, lost, invented, clip }) {
  const hints = errors ? [heardAs(heard), dotted(listed("Lost", lost), listed("Invented", invented))] : [];
  return element("li", {}, clip && player(text, `clips/${clip}`), titled(text, ...hints), errors && badge("misheard", "warn"));
}

function result({ language, voice, verdict, summary, lines, ...advice }) {
  const worstFirst = [...lines].sort((one, other) => Boolean(other.errors) - Boolean(one.errors));
  return element(
    "div",
    {},
    element("div", { className: "row" }, titled(dotted(languageName(language), voice)), badge(...VERDICTS[verdict])),
    element("p", { className: "hint" }, ...worded({ cause: summary, ...advice })),
    lines.length && folded(`Hear the ${lines.length} sentences`, element("ul", { className: "list" }, ...worstFirst.map(lineRow))),
  );
}

const misheardRow = ([key, { text, voice, heard }]) => element("li", {}, player(text, `replies/${key}`), titled(text, dotted(heardAs(heard), voice)));

function statusText({ listener, running, replies }) {
  if (running) return `Listening to ${languageName(running.language ?? "")}: ${running.phrases} heard so far.`;
  if (!listener) return "Off. Enter the address of the service that Assist uses, such as Whisper.";
  const counts = [replies.right && `${replies.right} heard right`, replies.remade && `${replies.remade} of them made again`, replies.waiting && `${replies.waiting} to go`].filter(Boolean);
  return `${STATES[replies.state]} ${counts.length ? `So far: ${counts.join(", ")}.` : ""}`;
}

function show(latest) {
  state = latest;
  const rows = Object.entries(state.replies.misheard);
  setText(status, statusText(state));
  setText(run, state.running ? "Stop the check" : "Run the listening check");
  run.disabled = !state.listener;
  download.hidden = !state.report;
  tell(failure, state.error);
  showRows(problems, state.problems, (problem) => note(problem, "warn"));
  showRows(results, state.report?.sections ?? [], result);
  showRows(misheard, rows, misheardRow);
  setText(misheardBox.firstChild, `Misheard replies (${rows.length})`);
  misheardBox.hidden = !rows.length;
  problems.hidden = !problems.children.length;
  results.hidden = checked.hidden = !state.report;
  if (state.report) setText(checked, `Checked: ${moment(state.report.time * 1000)}`);
  address.placeholder = state.found ?? "tcp://192.168.1.5:10300";
}

function showForm() {
  const fixed = stored.overriddenBy("listener");
  const { listener } = stored.values;
  on.checked = Boolean(listener) && listener !== "off";
  address.value = on.checked ? listener : (stored.own.listener ?? "").replace(/^off\b\s*/i, "");
  on.disabled = address.disabled = save.disabled = Boolean(fixed);
  setText(save, fixed ?? "Save");
}

const draft = new Draft(form, showForm);
onSubmit(form, message, async () => {
  // The one that was found is not stored, so that it may move.
  const typed = address.value.trim() === state.found ? "" : address.value.trim();
  if (on.checked && !typed && !state.found) throw new Error("Enter the service’s address, such as 192.168.1.5:10300.");
  await draft.save({ listener: on.checked ? typed || null : `off ${typed}`.trim() });
  show(await call("GET", "v1/listening"));
});
address.addEventListener("input", () => {
  on.checked = true;
  on.dispatchEvent(new Event("input", { bubbles: true }));
});

onLeave(() => audio.pause());

const refresh = async () => show(await call("GET", "v1/listening"));
run.disabled = download.hidden = misheardBox.hidden = true;
const card = section("Listening", refresh, "Your speech-to-text service can tell when a reply came out garbled.");
card.append(form, status, problems, misheardBox, element("div", { className: "row" }, run, download), message, failure, checked, results);
