// The server's voices and models, and the voice that is chosen on this page.

import { call } from "./api.js";
import { health } from "./health.js";

export const ENGINES = { pocket: "Pocket TTS", qwen: "Qwen3-TTS", piper: "Piper" };

/** With access to Home Assistant, the server clears that cache itself. */
export const cacheNote = () =>
  health.now.home_assistant?.state === "off" &&
  "Home Assistant remembers phrases that it has spoken. To have it forget them, run its action “Clear TTS cache”.";

export const addressOf = (id) => `v1/audio/voices/${encodeURIComponent(id)}`;

/** Sends "list" when the voices have changed, "choice" when another is chosen, "stored" and "removed". */
class Catalog extends EventTarget {
  voices = [];
  models = [];
  unavailable = [];
  defaultId = null;
  chosen = null;
  #asked = 0;
  #answered = 0;
  #known = "";

  async refresh(choose = null) {
    const number = ++this.#asked;
    const [listing, models] = await Promise.all([call("GET", "v1/audio/voices"), call("GET", "v1/models")]);
    const known = JSON.stringify([listing, models]);
    const changed = number > this.#answered && known !== this.#known;
    this.#answered = Math.max(number, this.#answered);
    if (changed) {
      this.#known = known;
      this.voices = listing.voices;
      this.unavailable = listing.unavailable;
      this.defaultId = listing.default;
      this.models = models.data;
    }
    const wishes = [choose, this.chosen?.id, this.defaultId];
    this.choose(wishes.map((id) => this.voices.find((voice) => voice.id === id)).find(Boolean));
    if (changed) this.dispatchEvent(new Event("list"));
  }

  /** Show a voice that was just stored, with a word about it. */
  async stored(id, message) {
    await this.refresh(id);
    this.dispatchEvent(new CustomEvent("stored", { detail: message }));
  }

  /** Delete a stored voice once the user agrees, and say who takes over from the default. */
  async remove({ id, name }) {
    const wasDefault = id === this.defaultId;
    if (!confirm(`Delete ${name} for good?${wasDefault ? " It is the default voice, so another will take over." : ""}`)) return;
    await call("DELETE", addressOf(id)).catch((error) => error.status === 404 || Promise.reject(error));
    this.dispatchEvent(new Event("removed"));
    await this.refresh();
    await this.stored(wasDefault && this.defaultId, wasDefault && `${this.defaultId} is the default voice now.`);
  }

  choose(voice) {
    const changed = JSON.stringify(voice) !== JSON.stringify(this.chosen);
    this.chosen = voice;
    if (changed) this.dispatchEvent(new Event("choice"));
  }

  /** A model's name, after that of its engine. */
  describeModel(name) {
    const engine = ENGINES[this.models.find((model) => model.id === name)?.kind];
    return engine ? `${engine} · ${name}` : name;
  }

  followsInstructions(voice) {
    return this.models.some((model) => model.id === voice?.model && model.follows_instructions);
  }

  /** A text as the chosen voice will say it. */
  async spoken(input, signal) {
    const body = { input, voice: this.chosen?.id };
    return (await call("POST", "v1/normalize", body, signal)).spoken;
  }
}

export const catalog = new Catalog();
