// One rule, as in store/decisions.py: the latest word on a pair holds, a withdrawal too.

// By hash: the run's own word and its time, as far as the page knows, and the browser's row of a file and its time.
const stored = new Map();
let own = new Map();
let entries;
// How far the run's clock is ahead of the browser's, where that can be known.
let clockAhead = 0;

function hearOf(decided) {
  for (const [hash, said] of Object.entries(decided)) if (said[1] >= storedTime(hash)) stored.set(hash, said);
}

const storedTime = (hash) => stored.get(hash)?.[1] ?? 0;
const isLater = (hash) => Math.floor(own.get(hash)?.time) > storedTime(hash);
const storedWord = (hash) => stored.get(hash)?.[0] ?? "none";
const wordOn = ({ hash }) => (isLater(hash) ? own.get(hash).row[0] : storedWord(hash));

const drops = (word, from, flagged) => from === BARRED || (word === "none" ? overCut(from, flagged) : word === "drop");
const goes = (pair) => drops(wordOn(pair), pair.from, pair.flagged);

function readDecisions() {
  own = new Map([...entries.all()].sort(([, one], [, other]) => one.time - other.time));
}

// Shortened, and with a leading apostrophe where a spreadsheet would see a formula or an opening quote.
const excerpt = (text) => spelt([...text].slice(0, run.excerpt).join("")).replace(/^(?=\s*[=+\-@"])/, "'");
const fileRow = ({ row, time }) => [...row, new Date(time).toISOString()].join("\t");

// Whatever the clocks say, a decision is later than the one that it replaces.
function record(pair, word) {
  readDecisions();
  const time = Math.max(Date.now() + clockAhead, storedTime(pair.hash) + 1, (own.get(pair.hash)?.time ?? 0) + 1);
  entries.set(pair.hash, { row: [word, pair.hash, pair.line, ...pair.texts.map(excerpt)], time: Math.floor(time) });
  store.onChange();
}
