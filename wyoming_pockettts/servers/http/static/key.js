// Asking for the server's key, and forgetting it.

import { call, hasKey, useKey } from "./api.js";
import { $, onSubmit } from "./dom.js";
import { health } from "./health.js";

onSubmit($("key-form"), $("key-message"), async () => {
  const key = $("key").value.trim();
  if (!/^[!-~]+$/.test(key)) throw new Error("A key has no spaces or accents. Check what you typed.");
  useKey(key);
  if (!(await call("GET", "health")).models) {
    useKey("");
    throw new Error("That is not the key.");
  }
  $("key").value = "";
  await health.check();
});
$("forget-key").addEventListener("click", () => {
  useKey("");
  health.check();
});
health.addEventListener("change", () => ($("forget-key").hidden = !hasKey()));
