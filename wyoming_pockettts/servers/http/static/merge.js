// Combining two edits of the lexicon, line by line. A line belongs to the heading above it.

const isHeading = (line) => /^\s*\[(?!\s*version)[^=]*$/i.test(line);

/** The lines below each heading. A heading that comes again has a key of its own. */
function sections(text) {
  let lines = [];
  const found = new Map([["", lines]]);
  const seen = new Map();
  for (const line of text.replace(/\n$/, "").split("\n")) {
    if (isHeading(line)) {
      const heading = line.trim();
      seen.set(heading, (seen.get(heading) ?? 0) + 1);
      found.set(`${heading} ${seen.get(heading)}`, (lines = []));
    }
    lines.push(line);
  }
  return found;
}

function mergeLines(base, mine, theirs) {
  const [inBase, inMine, inTheirs] = [base, mine, theirs].map((lines) => new Set(lines));
  const addedAfter = new Map([[null, []]]);
  let previous = null;
  for (const line of theirs.filter((each) => each.trim())) {
    if (inMine.has(line)) addedAfter.set((previous = line), addedAfter.get(line) ?? []);
    else if (!inBase.has(line)) addedAfter.get(previous).push(line);
  }
  const deleted = (line) => line.trim() && inBase.has(line) && !inTheirs.has(line) && !isHeading(line);
  const kept = mine
    .filter((line) => !deleted(line))
    .flatMap((line) => {
      const added = addedAfter.get(line) ?? [];
      addedAfter.delete(line);
      return [line, ...added];
    });
  return [...addedAfter.get(null), ...kept];
}

/** `mine`, with what `theirs` added to `base` and without what it removed. */
export function merge(base, mine, theirs) {
  if (mine === base) return theirs;
  const [before, own, other] = [base, mine, theirs].map(sections);
  const merged = [...new Set([...own.keys(), ...other.keys()])].flatMap((key) => {
    const [old, their] = [before.get(key) ?? [], other.get(key) ?? []];
    const lines = mergeLines(old, own.get(key) ?? their.slice(0, 1), their);
    return own.has(key) || lines.length > 1 ? lines : [];
  });
  return `${merged.join("\n")}\n`;
}
