// Plays speech while it arrives. One thing sounds at a time, and "change" tells of every step.

import { request } from "./api.js";

const RATE = 24000;
const PEAK_SAMPLES = 240;
const FIRST_CUSHION = 0.08;
const MAX_CUSHION = 2;
const SCHEDULED_SECONDS = 3;

/** The audio of one request, so far. */
class Clip {
  chunks = [];
  peaks = [];
  samples = 0;
  complete = false;
  underruns = 0;
  firstAudio = null;
  #oddByte = [];

  constructor(owner) {
    this.owner = owner;
  }

  get seconds() {
    return this.samples / RATE;
  }

  add(received) {
    // The network may cut the stream inside a sample.
    const bytes = new Uint8Array(this.#oddByte.length + received.length);
    bytes.set(this.#oddByte);
    bytes.set(received, this.#oddByte.length);
    const chunk = new Int16Array(bytes.buffer, 0, bytes.length >> 1);
    this.#oddByte = bytes.slice(chunk.byteLength);
    for (const sample of chunk) {
      const slot = Math.floor(this.samples++ / PEAK_SAMPLES);
      this.peaks[slot] = Math.max(this.peaks[slot] ?? 0, Math.abs(sample) / 32768);
    }
    if (chunk.length) this.chunks.push(chunk);
  }

  wav() {
    const size = 2 * this.samples;
    const [pcmMono, sixteenBits] = [0x00010001, 0x00100002];
    const format = new Uint32Array([16, pcmMono, RATE, 2 * RATE, sixteenBits]);
    const header = ["RIFF", Uint32Array.of(36 + size), "WAVEfmt ", format, "data", Uint32Array.of(size)];
    return new Blob([...header, ...this.chunks], { type: "audio/wav" });
  }
}

class Player extends EventTarget {
  clip = null;
  playing = false;
  #context = null;
  #sources = new Set();
  #loading = null;
  #scheduledChunks = 0;
  #scheduledSamples = 0;
  #endSample = 0; // On the context's clock. Whole samples, so that chunks meet without a click.
  #cushion = FIRST_CUSHION;

  /** Speak `body`. Resolves with the clip once all of it has arrived. */
  async speak(body, owner) {
    this.stop();
    this.#context ??= new AudioContext({ sampleRate: RATE });
    this.#context.resume();
    const clip = (this.clip = new Clip(owner));
    const { signal } = (this.#loading = new AbortController());
    this.#scheduledChunks = this.#scheduledSamples = this.#endSample = 0;
    this.#cushion = FIRST_CUSHION;
    this.playing = true;
    this.#changed();
    try {
      await this.#receive(clip, body, signal);
    } catch (error) {
      if (!signal.aborted) this.stop();
      throw error;
    }
    return clip;
  }

  stop() {
    this.#loading?.abort();
    for (const source of this.#sources) {
      source.onended = null;
      source.stop();
    }
    this.#sources.clear();
    this.playing = false;
    this.#changed();
  }

  isPlaying(owner) {
    return this.playing && this.clip.owner === owner;
  }

  /** The seconds that have been heard. It stands still during a gap. */
  get position() {
    const ahead = Math.max(0, this.#endSample / RATE - this.#context.currentTime);
    return Math.max(0, this.#scheduledSamples / RATE - ahead);
  }

  async #receive(clip, body, signal) {
    const began = performance.now();
    const pcm = { ...body, response_format: "pcm" };
    const response = await request("POST", "v1/audio/speech", pcm, signal);
    for (const name of ["voice", "model", "notice"]) {
      clip[name] = decodeURIComponent(response.headers.get(`X-Speech-${name}`) ?? "");
    }
    const reader = response.body.getReader();
    while (!clip.complete) {
      const { done, value } = await reader.read().catch((error) => {
        throw signal.aborted ? error : new Error("The speech was cut off. The server's log says why.");
      });
      signal.throwIfAborted();
      if (value) {
        clip.firstAudio ??= (performance.now() - began) / 1000;
        clip.add(value);
      }
      clip.complete = done;
      this.#schedule();
    }
  }

  #schedule() {
    const clip = this.clip;
    const now = this.#context.currentTime * RATE;
    const horizon = now + SCHEDULED_SECONDS * RATE;
    while (this.#scheduledChunks < clip.chunks.length && this.#endSample < horizon) {
      if (this.#endSample <= now) {
        // After running dry, wait longer each time: one pause is better than a stutter.
        if (this.#scheduledChunks) {
          clip.underruns++;
          this.#cushion = Math.min(MAX_CUSHION, 3 * this.#cushion);
        }
        this.#endSample = Math.ceil(now + this.#cushion * RATE);
      }
      this.#start(clip.chunks[this.#scheduledChunks++]);
    }
    if (clip.complete && !this.#sources.size) this.playing = false;
    this.#changed();
  }

  #start(chunk) {
    const buffer = new AudioBuffer({ length: chunk.length, sampleRate: RATE });
    buffer.copyToChannel(
      Float32Array.from(chunk, (sample) => sample / 32768),
      0,
    );
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.onended = () => {
      this.#sources.delete(source);
      this.#schedule();
    };
    source.start(this.#endSample / RATE);
    this.#sources.add(source);
    this.#endSample += chunk.length;
    this.#scheduledSamples += chunk.length;
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}

export const player = new Player();
