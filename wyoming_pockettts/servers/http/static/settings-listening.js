// Listening: the speech-to-text service, the listening check, and the replies that it mishears.

import { call, request } from "./api.js";
import { attempt, badge, element, iconButton, messagePlace, note, onSubmit, saveFile, setText, showRows, tell, titled, worded } from "./dom.js";
import { button, field, folded, onLeave, section, stored } from "./settings.js";
import { dotted, languageName } from "./words.js";

const VERDICTS = { understood: ["understood", ""], not_understood: ["not understood", "bad"], failed: ["failed", "bad"], skipped: ["not checked", "warn"] };
const STATES = {
  fixed_seed: "Short replies are not checked, because a fixed seed is set.",
  no_cache: "Short replies are not checked, because the cache is off.",
  waiting: "Short replies are checked while the house is quiet.",
  checking: "Checking short replies.",
  day_spent: "Checking short replies goes on tomorrow.",
};

const address = element("input", { placeholder: "tcp://192.168.1.5:10300", autocomplete: "off", spellcheck: false, autocapitalize: "off" });
const on = element("input", { type: "checkbox" });
const save = button("Save", { type: "submit" });
const status = element("p", { className: "hint", role: "status" });
const [message, failure] = [messagePlace(), messagePlace()];
const form = element("form", {}, element("label", { className: "check" }, on, "Check speech by listening"), field("Speech-to-text service", address), element("div", { className: "row" }, save));
const [problems, misheard, results] = [element("div"), element("ul", { className: "list" }), element("div")];
const misheardHelp = element("p", { className: "hint" }, "None of these was heard right. If one sounds wrong to you too, respell it in the ", element("a", { href: "#lexicon" }, "lexicon"), ".");
const misheardBox = folded("", element("div", {}, misheardHelp, misheard));
const run = button("Run the listening check", { onclick: () => attempt(message, async () => show(await call(state.running ? "DELETE" : "POST", "v1/listening/check"))) });
const download = button("Save a report", { onclick: () => attempt(message, async () => saveFile(await fetchFile("report"), "listening-report.json")) });
const audio = new Audio();
let state = {};
let edited = false;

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

function result({ language, voice, verdict, summary, precision_note: precision, lines }) {
  const worstFirst = [...lines].sort((one, other) => Boolean(other.errors) - Boolean(one.errors));
  return element(
    "div",
    {},
    element("div", { className: "row" }, titled(dotted(languageName(language), voice)), badge(...VERDICTS[verdict])),
    element("p", { className: "hint" }, ...worded(`${summary} ${precision}`)),
    lines.length && folded(`Hear the ${lines.length} phrases`, element("ul", { className: "list" }, ...worstFirst.map(lineRow))),
  );
}

const cacheHelp = element("p", { className: "hint" }, "Home Assistant keeps replies that it has played before. To hear the checked ones, run its action tts.clear_cache once.");
const misheardRow = ([key, { text, voice, heard, kept }]) => element("li", {}, kept && player(text, `replies/${key}`), titled(text, dotted(heardAs(heard), voice)));

function statusText({ listener, running, replies }) {
  if (running) return `Listening to ${languageName(running.language ?? "")}: ${running.phrases} heard so far.`;
  if (!listener) return "Off. Enter the address of the service that Assist uses, such as Whisper.";
  const counts = [replies.right && `${replies.right} heard right`, replies.waiting && `${replies.waiting} to go`].filter(Boolean);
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
  showRows(problems, state.error ? [] : state.replies.problems, (problem) => note(problem, "warn"));
  showRows(results, state.report?.sections ?? [], result);
  showRows(misheard, rows, misheardRow);
  setText(misheardBox.firstChild, `Misheard replies (${rows.length})`);
  misheardBox.hidden = !rows.length;
  cacheHelp.hidden = !state.replies.right || state.replies.waiting > 0;
  problems.hidden = !problems.children.length;
  results.hidden = !state.report;
  if (!edited) showForm();
}

function showForm() {
  const fixed = stored.overriddenBy("listener");
  on.checked = Boolean(state.listener);
  address.value = state.listener ?? state.found ?? "";
  on.disabled = address.disabled = save.disabled = Boolean(fixed);
  setText(save, fixed ?? "Save");
}

onSubmit(form, message, async () => {
  const typed = address.value.trim() || state.found;
  if (on.checked && !typed) throw new Error("Enter the service’s address, such as 192.168.1.5:10300.");
  // The one that was found is not stored, so that it may move.
  await stored.change({ listener: on.checked ? (typed === state.found ? null : typed) : "off" });
  edited = false;
  show(await call("GET", "v1/listening"));
});
form.addEventListener("input", ({ target }) => {
  edited = true;
  on.checked ||= target === address;
});

onLeave(() => audio.pause());

const refresh = async () => show(await call("GET", "v1/listening"));
run.disabled = download.hidden = misheardBox.hidden = cacheHelp.hidden = true;
const card = section("Listening", refresh, "Your speech-to-text service hears short replies before you do.");
card.append(form, status, cacheHelp, problems, misheardBox, element("div", { className: "row" }, run, download), message, failure, results);
