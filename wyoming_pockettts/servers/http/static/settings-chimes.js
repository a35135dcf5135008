// Chimes: hearing, adding and deleting them.

import { call, formOf, request } from "./api.js";
import { attempt, element, icon, iconButton, messagePlace, onSubmit, showRows, tell } from "./dom.js";
import { button, field, folded, onLeave, section } from "./settings.js";

const [list, message] = [element("ul", { className: "tiles" }), messagePlace()];
const file = element("input", { type: "file", accept: "audio/*,video/*,.aac,.opus,.oga,.amr,.caf,.wma,.mka", required: true });
const name = element("input", { required: true, maxLength: 50, autocomplete: "off" });
const form = element(
  "form",
  {},
  field("Sound file, of up to 30 seconds", file),
  field("Name", name),
  element("div", { className: "row" }, button("Add chime", { type: "submit", className: "primary" })),
);
const audio = new Audio();

const address = (chime) => `v1/chimes/${encodeURIComponent(chime)}`;
const show = ({ chimes }) => showRows(list, chimes, tile);

async function hear(chime) {
  const sound = await (await request("GET", address(chime))).blob();
  URL.revokeObjectURL(audio.src);
  audio.src = URL.createObjectURL(sound);
  await audio.play();
}

async function remove(chime) {
  if (confirm(`Delete the chime ${chime} for good?`)) show(await call("DELETE", address(chime)));
}

function tile({ name: chime, stored }) {
  const play = element(
    "button",
    { ariaLabel: `Hear ${chime}`, onclick: () => attempt(message, () => hear(chime)) },
    icon("play"),
    element("span", {}, chime),
  );
  return element(
    "li",
    {},
    play,
    stored && iconButton("bin", `Delete ${chime}`, () => attempt(message, () => remove(chime))),
  );
}

onSubmit(form, message, async () => {
  const send = (replace) => call("POST", "v1/chimes", formOf({ name: name.value, replace, audio: file.files[0] }));
  try {
    show(await send(false));
  } catch (error) {
    if (error.code !== "conflict") throw error;
    if (!confirm(`${error.cause} Replace it?`)) return;
    show(await send(true));
  }
  form.reset();
  form.parentElement.open = false;
});
file.addEventListener("change", () => {
  tell(message, null);
  name.value =
    file.files[0]?.name
      .replace(/\.[^.]*$/, "")
      .normalize()
      .replace(/[^\p{L}\p{M}\p{N}\p{Join_Control}'’-]+/gu, " ")
      .trim()
      .slice(0, 50) ?? "";
});

onLeave(() => audio.pause());

const refresh = async () => show(await call("GET", "v1/chimes"));
section("Chimes", refresh, "Short sounds to play before or after a message.").append(
  list,
  folded("Upload a chime", form),
  message,
);
