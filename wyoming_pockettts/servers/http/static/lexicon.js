// The view that edits the lexicon. Saving keeps what others have changed meanwhile.

import { request } from "./api.js";
import { catalog } from "./catalog.js";
import { $, element, onSubmit, repeat, setText, showRows, tell, worded } from "./dom.js";
import { player } from "./player.js";

const SAVE_ATTEMPTS = 5;
const POLL_MS = 3000;
const MERGED = "The lexicon was changed elsewhere meanwhile. Both edits are kept.";
const MERGED_BADLY = "The lexicon was changed elsewhere meanwhile. Look at the marked lines.";
const [editor, message] = [$("lexicon-text"), $("lexicon-message")];
let stored = { text: editor.value, tag: null, faults: [] };

const edited = () => editor.value !== stored.text;

const isHeading = (line) => /^\s*\[(?!\s*version)[^=]*$/i.test(line);

/** The lines below each heading. A heading that comes again has a key of its own. */
function sections(text) {
  let lines = [];
  const found = new Map([["", lines]]);
  const seen = new Map();
  for (const line of text.replace(/\n$/, "").split("\n")) {
    if (isHeading(line)) {
      const heading = line.trim();
      seen.set(heading, (seen.get(heading) ?? 0) + 1);
      found.set(`${heading} ${seen.get(heading)}`, (lines = []));
    }
    lines.push(line);
  }
  return found;
}

function mergeLines(base, mine, theirs) {
  const [inBase, inMine, inTheirs] = [base, mine, theirs].map((lines) => new Set(lines));
  const addedAfter = new Map([[null, []]]);
  let previous = null;
  for (const line of theirs.filter((each) => each.trim())) {
    if (inMine.has(line)) addedAfter.set((previous = line), addedAfter.get(line) ?? []);
    else if (!inBase.has(line)) addedAfter.get(previous).push(line);
  }
  const deleted = (line) => line.trim() && inBase.has(line) && !inTheirs.has(line) && !isHeading(line);
  const kept = mine
    .filter((line) => !deleted(line))
    .flatMap((line) => {
      const added = addedAfter.get(line) ?? [];
      addedAfter.delete(line);
      return [line, ...added];
    });
  return [...addedAfter.get(null), ...kept];
}

/** Line by line: `mine`, with what `theirs` added to `base` and without what it removed. */
export function merge(base, mine, theirs) {
  if (mine === base) return theirs;
  const [before, own, other] = [base, mine, theirs].map(sections);
  const merged = [...new Set([...own.keys(), ...other.keys()])].flatMap((key) => {
    const [old, their] = [before.get(key) ?? [], other.get(key) ?? []];
    const lines = mergeLines(old, own.get(key) ?? their.slice(0, 1), their);
    return own.has(key) || lines.length > 1 ? lines : [];
  });
  return `${merged.join("\n")}\n`;
}

async function exchange(method, body, headers) {
  const response = await request(method, "v1/lexicon", body, null, headers);
  const { text, faults: found } = await response.json();
  const lines = text.split("\n");
  const faults = found.map((why) => (why.line ? { line: lines[why.line - 1], number: why.line, why } : { why }));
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
      if (attempts > 1) tell(message, stored.faults.length ? MERGED_BADLY : MERGED, "");
      break;
    } catch (error) {
      if (error.status !== 412 || attempts === SAVE_ATTEMPTS) throw error;
      adopt(await exchange("GET"), stored.text);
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

/** Follow the file until something is typed. From then on, saving merges. */
async function refresh() {
  const before = stored;
  const latest = await exchange("GET");
  if (stored !== before || edited() || latest.tag === stored.tag) return;
  adopt(latest, stored.text);
  // Until now, saving would have replaced the file with nothing.
  editor.disabled = $("lexicon-save").disabled = false;
}

export const openLexicon = (signal) =>
  repeat(signal, POLL_MS, () => refresh().catch((error) => editor.disabled && tell(message, error)));
