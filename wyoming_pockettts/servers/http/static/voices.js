// The list of voices, by language.

import { catalog } from "./catalog.js";
import { $, attempt, badge, element, hint, icon, iconButton, messagePlace, note, tell, titled } from "./dom.js";
import { health } from "./health.js";
import { player } from "./player.js";
import { editVoice } from "./voice-editor.js";
import { languageName, withoutAccents } from "./words.js";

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
  const about = voice.standby ? "The standby" : undescribed ? catalog.describeModel(voice.model) : voice.description;
  const settings = iconButton("tune", `Settings of ${voice.name}`, () => editVoice(voice));
  return element(
    "div",
    { className: `voice ${voice.stand_in ? "replaced" : ""}`, voice },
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
    Object.assign(settings, { hidden: !catalog.models.some((model) => model.id === voice.model) && voice.standby }),
  );
}

/** A voice of the user's that no model can speak now. It can still be deleted. */
function unavailableRow(voice) {
  const remove = () => attempt($("voices-message"), () => catalog.remove(voice));
  return element("li", {}, titled(voice.name), iconButton("bin", `Delete ${voice.name}`, remove), note(voice, "warn"));
}

const group = (title, ...content) =>
  element("fieldset", {}, element("legend", { className: "eyebrow" }, title), ...content);

function showList() {
  const wanted = withoutAccents($("voice-search").value.trim());
  const matches = (...texts) => withoutAccents(texts.join(" ")).includes(wanted);
  const home = catalog.voices.find((voice) => voice.id === catalog.defaultId)?.languages[0];
  const standIns = new Set(catalog.voices.map((voice) => voice.stand_in).filter(Boolean));
  const groups = new Map();
  const ordered = catalog.voices.toSorted((a, b) => b.standby - a.standby || b.stored - a.stored);
  ordered.forEach((voice, index) => {
    const language = languageName(voice.languages[0].split(/[-_]/)[0]);
    if (!matches(voice.name, voice.description, language)) return;
    const rows = groups.get(language) ?? groups.set(language, []).get(language);
    rows.push(row(voice, index));
  });
  const first = (language) => Boolean(home) && language === languageName(home.split(/[-_]/)[0]);
  const languages = [...groups.keys()].sort((a, b) => first(b) - first(a) || a.localeCompare(b));
  const unavailable = catalog.unavailable.filter(({ name }) => matches(name)).map(unavailableRow);
  const focused = list.contains(document.activeElement) && document.activeElement;
  list.replaceChildren(...languages.map((language) => group(language, ...groups.get(language))));
  if (unavailable.length) list.prepend(group("Unavailable", element("ul", { className: "list" }, ...unavailable)));
  const standing = `For now, ${[...standIns].join(" or ")} speaks in place of the greyed voices.`;
  tell($("voices-standby"), standIns.size && standing, "warn");
  if (!list.children.length)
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

catalog.addEventListener("list", showList);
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
