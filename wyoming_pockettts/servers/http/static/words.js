// The server's messages name flags, variables, commands and headers as their cure. Someone at this
// page has none of those, so every message passes through `plain` on its way to the screen.

const SETTING = String.raw`(?<![\w/-])--[a-z][a-z-]*[a-z]|\bmax_[a-z_]*[a-z]\b|\b(?:HF|POCKETTTS|SUPERVISOR)_[A-Z_]+\b`;
const FOR_PROGRAMS = String.raw`\x60[^\x60]+\x60|\bAuthorization\b|\b(?:If|Content|X)-[A-Z][\w-]+|(?<!\S)/v1/\S*[^\s.,]`;
const TECHNICAL = new RegExp(`${SETTING}|${FOR_PROGRAMS}`);
// What the page itself can change.
const SECTIONS = [
  [/^(extra-)?model$/, "Languages"],
  [/^(target|speaker-volume)/, "Speakers and groups"],
  [/^quiet-/, "Quiet hours"],
  [/^listener$/, "Listening"],
];
const WHOLE_WORDS = {
  api: "API",
  ca: "certificate",
  chars: "length",
  dir: "folder",
  ha: "Home Assistant",
  hf: "Hugging Face",
  http: "HTTP",
  max: "maximum",
  mb: "size",
  mqtt: "MQTT",
  pockettts: "",
  uri: "Wyoming address",
  url: "address",
};

const keyOf = (mention) => mention.toLowerCase().replaceAll("_", "-").replace(/^--/, "");
const sectionOf = (mention) => SECTIONS.find(([names]) => names.test(keyOf(mention)))?.[1];

function inWords(mention) {
  const section = sectionOf(mention);
  if (section) return `“${section}” under Settings`;
  const words = keyOf(mention)
    .split("-")
    .map((word) => WHOLE_WORDS[word] ?? word);
  return `the “${words.filter(Boolean).join(" ")}” setting`;
}

function plainSentence(sentence, index) {
  const [, body, stop] = sentence.match(/^(.*?)([.!?]?)$/s);
  const onPage = (clause) => clause.match(SETTING) && sectionOf(clause.match(SETTING)[0]);
  // Of several cures, those that need no flag are enough.
  const clauses = body.replace(/ \([^()]*\)/g, (aside) => (TECHNICAL.test(aside) ? "" : aside)).split(", or ");
  const doable = clauses.filter((clause) => !TECHNICAL.test(clause) || onPage(clause));
  const kept = doable.length && (index || doable[0] === clauses[0]) ? doable : clauses;
  const text = kept.join(", or ");
  // The first sentence gives the cause, so it always stays.
  if (index && text.match(FOR_PROGRAMS)) return "";
  const said = text
    .replace(new RegExp(FOR_PROGRAMS, "g"), (mention) => (mention.startsWith("/") ? mention : "that"))
    .replace(new RegExp(`(${SETTING}) ('[^']*')(?=:)`, "g"), "$2")
    .replace(new RegExp(SETTING, "g"), inWords)
    .replace(/(the “[^”]+” setting) or (?:with )?\1/g, "$1");
  return said === body ? sentence : said.charAt(0).toUpperCase() + said.slice(1) + stop;
}

/** A server's message, for someone who has only this page. */
export function plain(message) {
  if (!TECHNICAL.test(message)) return message;
  const lines = message.split("\n");
  return lines
    .map((line) =>
      line
        .split(/(?<=[.!?]) +/)
        .map(plainSentence)
        .filter(Boolean)
        .join(" "),
    )
    .join("\n");
}

export function languageName(code) {
  try {
    return new Intl.DisplayNames(["en"], { type: "language" }).of(code.replace("_", "-"));
  } catch {
    return code;
  }
}

export const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

export const size = (bytes) =>
  bytes < 1e9 ? `${Math.max(1, Math.round(bytes / 1e6))} MB` : `${(bytes / 1e9).toFixed(1)} GB`;

export const timesRealTime = (speed) => (speed ? `${speed.toFixed(1)}× real time` : null);

export const count = (number, thing) => `${number} ${thing}${number === 1 ? "" : "s"}`;

/** The parts that there are, on one line. */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
