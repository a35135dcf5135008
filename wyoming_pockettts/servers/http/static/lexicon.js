// The view that edits the lexicon. Saving keeps what others have changed meanwhile.

import { request } from "./api.js";
import { catalog } from "./catalog.js";
import { $, attempt, element, onSubmit, setText, showRows, tell, worded } from "./dom.js";
import { merge } from "./merge.js";
import { player } from "./player.js";

const SAVE_ATTEMPTS = 5;
const MERGED = "The lexicon was changed elsewhere meanwhile. Both edits are kept.";
const [editor, message] = [$("lexicon-text"), $("lexicon-message")];
let stored = { text: editor.value, tag: null, faults: [] };

const edited = () => editor.value !== stored.text;

async function exchange(method, body, headers) {
  const response = await request(method, "v1/lexicon", body, null, headers);
  const { text, problems } = await response.json();
  const lines = text.split("\n");
  const faults = problems.map((problem) => {
    const [, number, why] = problem.match(/^Line (\d+): (.*)/s) ?? [];
    return number ? { line: lines[number - 1], number: Number(number), why } : { why: problem };
  });
  return { text, tag: response.headers.get("ETag"), faults };
}

/** Take the file as it is now, and keep what has been typed since `base`. */
function adopt(latest, base) {
  const text = latest.text === base ? editor.value : merge(base, editor.value, latest.text);
  if (editor.value !== text) editor.value = text;
  stored = latest;
  showLines();
}

async function save() {
  for (let attempts = 1; ; attempts++) {
    const text = editor.value;
    try {
      adopt(await exchange("PUT", { text }, { "If-Match": stored.tag }), text);
      break;
    } catch (error) {
      if (error.status !== 412 || attempts === SAVE_ATTEMPTS) throw error;
      adopt(await exchange("GET"), stored.text);
      tell(message, MERGED, "");
    }
  }
  if (!edited()) $("lexicon-saved").textContent = "Saved";
  if (stored.faults.length) $("lexicon-faults").scrollIntoView({ block: "nearest" });
}

function select(number) {
  const lines = editor.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  editor.focus();
  editor.setSelectionRange(start, start + lines[number - 1].length);
  editor.scrollTop = (number - 3) * parseFloat(getComputedStyle(editor).lineHeight);
}

function faultRow({ line, number, why }) {
  const place =
    number && element("button", { type: "button", className: "link", onclick: () => select(number) }, `Line ${number}`);
  const quote = number && element("code", {}, line.slice(0, 120));
  return element("li", {}, place, quote, element("span", { className: "whole capital" }, ...worded(why)));
}

/** A bad line is known by its text, so its mark moves with it and goes when it is mended. */
function showLines() {
  const lines = editor.value.split("\n");
  const faults = stored.faults
    .map((fault) =>
      lines[fault.number - 1] === fault.line ? fault : { ...fault, number: lines.indexOf(fault.line) + 1 },
    )
    .filter(({ number }) => number !== 0);
  showRows($("lexicon-faults"), faults, faultRow);
  $("lexicon-faults").hidden = !faults.length;
  setText($("lexicon-numbers"), lines.map((_, index) => index + 1).join("\n"));
  showRows($("lexicon-marks"), faults.map(({ number }) => number).filter(Boolean), (number) => {
    const mark = element("mark");
    mark.style.setProperty("--line-number", number);
    return mark;
  });
  $("lexicon-saved").textContent = edited() ? "Not saved yet" : "";
}

async function hear() {
  if (edited()) await save();
  const input = $("try-text").value;
  if (!input.trim()) throw new Error("Type a sentence first.");
  $("try-spoken").textContent = await catalog.spoken(input);
  await player.speak({ input, voice: catalog.chosen?.id }, "lexicon");
}

onSubmit($("lexicon-form"), message, save);
onSubmit($("try-form"), $("try-message"), hear);
editor.addEventListener("input", showLines);
editor.addEventListener("scroll", () => editor.parentElement.style.setProperty("--scrolled", `${editor.scrollTop}px`));
addEventListener("beforeunload", (event) => edited() && event.preventDefault());

export function openLexicon() {
  return attempt(message, async () => {
    adopt(await exchange("GET"), stored.text);
    // Until now, saving would have replaced the file with nothing.
    editor.disabled = $("lexicon-save").disabled = false;
  });
}
