// Languages and their models: what is served, and adding or removing one.

import { call } from "./api.js";
import { ENGINES } from "./catalog.js";
import { attempt, element, fillSelect, iconButton, messagePlace, note, onSubmit, showRows, titled } from "./dom.js";
import { health } from "./health.js";
import { button, field, folded, section, stored } from "./settings.js";
import { isDownloading, share, stateBadge } from "./status.js";
import { dotted, languageName, size, timesRealTime } from "./words.js";

const ABOUT = "Each has a model, which is downloaded once.";
const [list, message] = [element("ul", { className: "list" }), messagePlace()];
const [language, model] = [element("select"), element("select")];
const form = element(
  "form",
  {},
  field("Language", language),
  field("Model", model),
  element("div", { className: "row" }, button("Add language", { type: "submit", className: "primary" })),
);
const repository = element("input", {
  required: true,
  placeholder: "owner/name",
  autocapitalize: "off",
  autocomplete: "off",
});
const communityForm = element(
  "form",
  {},
  field("Its name on Hugging Face", repository),
  element("div", { className: "row" }, button("Add model", { type: "submit", className: "primary" })),
);
let offers = [];
let pickedModel = null; // By the user. Otherwise, the language's first is offered.

const address = (name) => `v1/settings/models/${encodeURIComponent(name)}`;
const speedOf = ({ speed }) => speed && `${timesRealTime(speed)} here`;

async function ask(method, path) {
  ({ models: offers } = await call(method, path));
  if (method !== "GET") await Promise.all([stored.refresh(), health.check()]);
  show();
}

function remove({ name, label }) {
  return attempt(
    message,
    async () =>
      confirm(`Remove ${label}, and delete its download? Your own voices stay.`) && ask("DELETE", address(name)),
  );
}

function row(offer) {
  const { name, label, about, state, removable, done, total, error } = offer;
  if (error) {
    const retry = () => attempt(message, () => ask("PUT", address(name)));
    const again = button("Retry", { className: "small", ariaLabel: `Retry ${label}`, onclick: retry });
    return element("li", { className: "attached" }, note(error), again);
  }
  return element(
    "li",
    {},
    titled(label, ...about),
    stateBadge(state),
    removable && iconButton("bin", `Remove ${label}`, () => remove(offer)),
    isDownloading(offer) && element("progress", { value: done / total, ariaLabel: name }),
  );
}

function show() {
  const rows = offers
    .filter((offer) => offer.served || offer.disk_bytes)
    .flatMap((offer) => {
      const {
        state = offer.served ? "waiting" : "not in use",
        done,
        total,
        error,
      } = health.now.models?.find(({ name }) => name === offer.name) ?? {};
      const bytes = isDownloading({ state, total })
        ? share({ done, total })
        : offer.disk_bytes > 0 && size(offer.disk_bytes);
      const origin =
        offer.fixed &&
        (stored.overriddenBy("model") ?? stored.overriddenBy("extra_model", offer.name) ?? "Chosen at start");
      const about = [
        dotted(offer.size ?? `${ENGINES[offer.kind] ?? "Model"} ${offer.name}`, bytes, speedOf(offer)),
        origin,
      ];
      const languages = offer.languages.length > 3 ? "Many languages" : offer.languages.map(languageName).join(", ");
      // A community model's engine and language are known only once it is downloaded.
      const label = ENGINES[offer.kind] ? languages : offer.name;
      const shown = {
        name: offer.name,
        label,
        about,
        state: health.usable ? state : "offline",
        removable: !offer.fixed,
        done,
        total,
      };
      const problem = health.now.problems?.find(({ subject, name }) => subject === "model" && name === offer.name);
      return error ? [shown, { name: offer.name, label, error: problem ?? error }] : [shown];
    });
  showRows(list, rows, row);
  const addable = offers.filter((offer) => !offer.served);
  const spoken = (code) => offers.some((offer) => offer.served && offer.languages[0] === code);
  const codes = [...new Set(addable.map((offer) => offer.languages[0]))];
  codes.sort((a, b) => spoken(a) - spoken(b) || languageName(a).localeCompare(languageName(b)));
  fillSelect(
    language,
    codes.map((code) => [code, languageName(code)]),
  );
  const describe = (offer) =>
    dotted(offer.size ?? offer.name, offer.download_bytes && size(offer.download_bytes), speedOf(offer));
  fillSelect(
    model,
    addable.filter((offer) => offer.languages[0] === language.value).map((offer) => [offer.name, describe(offer)]),
  );
  model.selectedIndex = Math.max(0, [...model.options].findIndex(({ value }) => value === pickedModel));
  form.querySelector("button").textContent = spoken(language.value) ? "Add this model" : "Add language";
}

onSubmit(form, message, async () => {
  await ask("PUT", address(model.value));
  pickedModel = null;
  form.parentElement.open = false;
});
onSubmit(communityForm, message, async () => {
  const name = repository.value.trim().replace(/^(https:\/\/)?huggingface\.co\/|\/$/g, "");
  if (!/^[\w.-]+\/[\w.-]+(@\S+)?$/.test(name))
    throw new Error("Type the model's owner and name, with a slash between them.");
  await ask("PUT", address(name));
  communityForm.reset();
  communityForm.parentElement.open = false;
});
language.addEventListener("change", show);
model.addEventListener("change", () => (pickedModel = model.value));
health.addEventListener("change", show);

const folds = [folded("Add a language or model", form), folded("Add a community model", communityForm)];
section("Languages", () => ask("GET", "v1/settings/models"), ABOUT).append(list, element("div", {}, ...folds), message);
