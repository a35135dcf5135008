// The list of voices, by language.

import { catalog } from "./catalog.js";
import { $, attempt, badge, element, hint, icon, iconButton, messagePlace, tell } from "./dom.js";
import { health } from "./health.js";
import { player } from "./player.js";
import { editVoice } from "./voice-editor.js";
import { languageName } from "./words.js";

const list = $("voice-list");
// It floats below its row, so that no row moves under the pointer.
const remark = Object.assign(messagePlace(), { id: "voice-remark", onclick: () => tell(remark, null) });

const chosenRow = () => list.querySelector(".voice:has(:checked)");

async function preview(voice) {
  if (player.isPlaying(`voice ${voice.id}`)) return player.stop();
  catalog.choose(voice);
  chosenRow().append(remark);
  try {
    const clip = await player.speak({ input: voice.preview_text, voice: voice.id }, `voice ${voice.id}`);
    if (!health.now.standby) tell(remark, clip.notice, "warn"); // The banner tells of the standby.
  } catch (error) {
    if (error.code !== "not_found") throw error;
    await catalog.refresh();
    chosenRow()?.append(remark);
    throw new Error(`The voice ${voice.name} is no longer there.`);
  }
}

function choose(voice) {
  player.stop();
  catalog.choose(voice);
}

function row(voice, index) {
  const id = `voice-${index}`;
  const undescribed = voice.description.toLowerCase() === voice.name.toLowerCase();
  const about = undescribed ? catalog.describeModel(voice.model) : voice.description;
  return element(
    "div",
    { className: "voice", voice },
    element("input", { id, type: "radio", name: "voice", className: "unseen", onchange: () => choose(voice) }),
    element(
      "button",
      {
        className: "round",
        ariaLabel: `Preview ${voice.name}`,
        onclick: () => attempt(remark, () => preview(voice)),
      },
      icon("play"),
    ),
    element("label", { htmlFor: id, className: "grow", title: about }, element("strong", {}, voice.name), hint(about)),
    voice.id === catalog.defaultId && badge("default", "plain"),
    iconButton("tune", `Settings of ${voice.name}`, () => editVoice(voice)),
  );
}

function showList() {
  const wanted = $("voice-search").value.trim().toLowerCase();
  const home = catalog.voices.find((voice) => voice.id === catalog.defaultId)?.languages[0];
  const groups = new Map();
  const ownFirst = [...catalog.voices].sort((a, b) => b.stored - a.stored);
  ownFirst.forEach((voice, index) => {
    const language = languageName(voice.languages[0]);
    if (!`${voice.name} ${voice.description} ${language}`.toLowerCase().includes(wanted)) return;
    const group = groups.get(language) ?? groups.set(language, []).get(language);
    group.push(row(voice, index));
  });
  const first = (language) => home && language === languageName(home);
  const languages = [...groups.keys()].sort((a, b) => first(b) - first(a) || a.localeCompare(b));
  const focused = list.contains(document.activeElement) && document.activeElement;
  list.replaceChildren(
    ...languages.map((language) =>
      element("fieldset", {}, element("legend", { className: "eyebrow" }, language), ...groups.get(language)),
    ),
  );
  if (!groups.size)
    list.append(element("p", { className: "note plain" }, wanted ? "No voice matches." : "There are no voices yet."));
  showChoice();
  chosenRow()?.append(remark);
  if (!focused) return;
  const again = [...list.querySelectorAll("button")].find((button) => button.ariaLabel === focused.ariaLabel);
  (again ?? chosenRow()?.firstChild)?.focus({ preventScroll: true });
}

/** Arrow keys move between voices, so only the chosen one has its buttons in the tab order. */
function showChoice() {
  for (const node of list.querySelectorAll(".voice")) {
    const [radio, play, settings] = node.querySelectorAll("input, button");
    const playing = player.isPlaying(`voice ${node.voice.id}`);
    radio.checked = node.voice.id === catalog.chosen?.id;
    play.tabIndex = settings.tabIndex = radio.checked ? 0 : -1;
    if (play.ariaPressed === String(playing)) continue;
    play.ariaPressed = String(playing);
    play.querySelector("use").setAttribute("href", playing ? "#i-stop" : "#i-play");
  }
}

catalog.addEventListener("list", () => {
  showList();
  const problems = Object.entries(catalog.problems).map(([file, why]) => `${file} is left out. ${why}`);
  tell($("voices-message"), problems.join("\n"), "warn");
});
catalog.addEventListener("choice", () => {
  tell(remark, null);
  showChoice();
});
catalog.addEventListener("stored", ({ detail }) => {
  $("voice-search").value = "";
  showList();
  tell(remark, detail, "warn");
  chosenRow()?.firstChild.focus({ preventScroll: true });
  chosenRow()?.scrollIntoView({ block: "nearest" });
  remark.scrollIntoView({ block: "nearest" });
});
player.addEventListener("change", showChoice);
$("voice-search").addEventListener("input", showList);
