// The places to announce in, for the views that offer them. "change" tells of a new list.

import { call } from "./api.js";
import { element, hint, showRows } from "./dom.js";

const GATHERINGS = ["group", "area", "floor", "label"];
const KINDS = {
  area: "room",
  wyoming: "satellite",
  assist_satellite: "satellite",
  media_player: "player",
  command: "program",
  mqtt: "MQTT",
};

export const kindOf = ({ kind }) => KINDS[kind] ?? kind;

class Speakers extends EventTarget {
  targets = [];
  chimes = [];

  async refresh() {
    const { targets, chimes } = await call("GET", "v1/announcements/targets");
    // Who is speaking changes all the time, and would redraw the choices under the pointer.
    this.targets = targets.map(({ speaking, queued, ...target }) => target);
    this.chimes = chimes;
    this.dispatchEvent(new Event("change"));
  }

  labelOf(name) {
    return this.targets.find((target) => target.name === name)?.label ?? name;
  }
}

export const speakers = new Speakers();

export const ticked = (place) => [...place.querySelectorAll(":checked")].map((box) => box.value);

/** A box to tick for each target. What was ticked stays so. */
export function showChoices(place, targets, chosen = ticked(place)) {
  showRows(place, targets, (target) => {
    const box = element("input", { type: "checkbox", value: target.name });
    return element(
      "label",
      { className: "check" },
      box,
      element("span", {}, target.label),
      hint(GATHERINGS.includes(target.kind) && kindOf(target)),
    );
  });
  for (const box of place.querySelectorAll("input")) box.checked = chosen.includes(box.value);
}
