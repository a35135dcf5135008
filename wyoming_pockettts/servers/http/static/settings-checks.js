// The checks of `doctor`, on the running server.

import { call } from "./api.js";
import { attempt, badge, element, messagePlace, showRows, tell, worded } from "./dom.js";
import { health } from "./health.js";
import { button, section } from "./settings.js";

const RESULTS = { fail: ["failed", "bad"], warn: ["warning", "warn"], ok: ["OK", ""] };
const [list, message] = [element("ul", { className: "list", hidden: true }), messagePlace()];
const run = button("Run the checks", { onclick: () => attempt(message, check) });

function row({ check: name, status, detail, ...advice }) {
  const title = element("strong", { className: "grow capital" }, name);
  return element(
    "li",
    {},
    title,
    badge(...RESULTS[status]),
    element("p", { className: "hint whole" }, ...worded({ cause: detail, ...advice })),
  );
}

async function check() {
  run.disabled = list.hidden = true;
  tell(message, "Checking. This takes some seconds.", "plain");
  try {
    const { checks } = await call("POST", "v1/checks");
    showRows(
      list,
      Object.keys(RESULTS).flatMap((status) => checks.filter((each) => each.status === status)),
      row,
    );
    list.hidden = false;
    tell(message, null);
  } finally {
    run.disabled = false;
  }
}

health.addEventListener("change", () => (list.hidden ||= !health.usable));
const card = section("Checks", undefined, "Looks at the machine, the models, your files and the connections.");
card.append(element("div", { className: "row" }, run), message, list);
