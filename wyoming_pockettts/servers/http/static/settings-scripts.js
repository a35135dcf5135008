// Our actions in Home Assistant, and the button that makes them.

import { call } from "./api.js";
import { attempt, element, messagePlace, tell } from "./dom.js";
import { button, section } from "./settings.js";

const [state, message] = [element("p"), messagePlace()];
const add = button("Add the actions", { className: "primary", onclick: () => attempt(message, make) });
const warning = element("p", { className: "hint" }, "Home Assistant then writes its file scripts.yaml anew, without any comments that you have typed there. Your scripts stay.");
const offer = element("div", { className: "row" }, add);

const listed = (names) => new Intl.ListFormat("en").format(names);

function show({ present, missing }) {
  offer.hidden = warning.hidden = !missing.length;
  if (missing.length) state.textContent = `Home Assistant does not have ${listed(missing)} yet.`;
  else if (present.length) state.textContent = `Your automations can use ${listed(present)}. Add an action, and search for Pocket TTS.`;
  else state.textContent = "These need access to Home Assistant, and announcements turned on.";
}

async function make() {
  add.disabled = true;
  tell(message, "Adding the actions.", "plain");
  try {
    show(await call("POST", "v1/home-assistant/scripts"));
    tell(message, null);
  } finally {
    add.disabled = false;
  }
}

const refresh = async () => show(await call("GET", "v1/home-assistant/scripts"));
const card = section("Home Assistant", refresh, "Actions such as Say give every automation a form for announcements.");
card.append(state, warning, offer, message);
