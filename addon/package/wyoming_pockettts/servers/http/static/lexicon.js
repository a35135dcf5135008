// The view that edits the lexicon.

import { call } from "./api.js";
import { catalog } from "./catalog.js";
import { $, attempt, onSubmit, tell } from "./dom.js";
import { player } from "./player.js";

const [text, message] = [$("lexicon-text"), $("lexicon-message")];
let stored = text.value;

const edited = () => text.value !== stored;

async function save() {
  const sent = text.value;
  const { problems } = await call("PUT", "v1/lexicon", { text: sent });
  stored = sent;
  $("lexicon-saved").textContent = "Saved";
  tell(message, problems.join("\n"), "warn");
}

async function hear() {
  if (edited()) await save();
  const input = $("try-text").value;
  $("try-spoken").textContent = await catalog.spoken(input);
  await player.speak({ input, voice: catalog.chosen?.id }, "lexicon");
}

onSubmit($("lexicon-form"), message, save);
onSubmit($("try-form"), message, hear);
text.addEventListener("input", () => ($("lexicon-saved").textContent = edited() ? "Not saved yet" : ""));
addEventListener("beforeunload", (event) => edited() && event.preventDefault());

export function openLexicon() {
  return attempt(message, async () => {
    const lexicon = await call("GET", "v1/lexicon");
    if (edited()) return;
    text.value = lexicon.text;
    stored = text.value;
    // Until now, saving would have replaced the file with nothing.
    text.disabled = $("lexicon-save").disabled = false;
    tell(message, lexicon.problems.join("\n"), "warn");
  });
}
