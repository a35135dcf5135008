// Watches the server. `health.now` is its last answer, and "change" tells of each new one.

import { call, connection } from "./api.js";

const PATIENCE_MS = 6000;
const [BUSY_MS, CALM_MS] = [1500, 5000];
const OFFLINE = { state: "offline" };

class Health extends EventTarget {
  now = { state: "connecting" };
  #timer = 0;
  #asked = 0;

  get offline() {
    return this.now === OFFLINE;
  }

  /** Without the key, the server tells only its state. */
  get locked() {
    return "status" in this.now && !this.usable;
  }

  get usable() {
    return Boolean(this.now.models);
  }

  async check() {
    const number = ++this.#asked;
    clearTimeout(this.#timer);
    // A server that hangs is as gone as one that refuses.
    const news = await call("GET", "health", null, AbortSignal.timeout(PATIENCE_MS)).catch(() => OFFLINE);
    if (number !== this.#asked) return;
    this.now = news;
    const calm = news.state === "ready" && !["#status", "#settings"].includes(location.hash);
    if (!document.hidden) this.#timer = setTimeout(() => this.check(), calm ? CALM_MS : BUSY_MS);
    this.dispatchEvent(new Event("change"));
  }
}

export const health = new Health();

connection.addEventListener("doubt", () => health.usable && health.check());
connection.addEventListener("key", () => health.check());
document.addEventListener("visibilitychange", () => document.hidden || health.check());
