// The report's decisions, which the browser holds until they are saved as a file.
//
// An entry has the row of that file, when it was made, and what the run itself said of the pair then.

const root = document;
const run = JSON.parse(byId("run-data").textContent);
const pairs = JSON.parse(byId("pair-data").textContent).map(completed).sort((one, other) => one.rank - other.rank);
const pairOfHash = new Map(pairs.map((pair) => [pair.hash, pair]));

const entries = memory(`corpusscore-${run.key}-pair-`);
const savedFiles = memory(`corpusscore-${run.key}-saved-`);
let decisions = new Map();

// Where the run's own word on a pair has changed since an entry was made, the run's holds.
function readDecisions() {
  const stands = ([hash, { row, over }]) => {
    const own = pairOfHash.has(hash) ? (pairOfHash.get(hash).decision ?? "none") : over;
    return own === over && row[0] !== own;
  };
  const all = [...entries.all()].filter(stands);
  decisions = new Map(all.sort(([, one], [, other]) => one.time - other.time).map(([hash, { row }]) => [hash, row]));
}

function decisionOf(pair) {
  const decision = decisions.get(pair.hash)?.[0] ?? pair.decision;
  return decision === "none" ? undefined : decision;
}

// Shortened, and with a leading apostrophe where a spreadsheet would see a formula or an opening quote.
const excerpt = (text) => [...text].slice(0, run.excerpt).join("").replace(/^(?=\s*[=+\-@"])/, "'");

function recordDecision(pair, decision) {
  const row = [decision, pair.hash, pair.line, ...pair.texts.map(excerpt)];
  entries.set(pair.hash, { row, time: performance.timeOrigin + performance.now(), over: pair.decision ?? "none" });
  if (!entries.isLasting()) window.onbeforeunload = (event) => event.preventDefault();
}

// How many more pairs go than under the run's own decisions. A decision covers every copy of its pair.
function droppedByDecisions() {
  let more = 0;
  for (const pair of [...decisions.keys()].map((hash) => pairOfHash.get(hash)).filter(Boolean)) {
    for (const [from, flagged, count] of pair.copies?.fates ?? [[pair.from, pair.flagged, 1]]) {
      const drops = (decision) => (decision ? decision === "drop" : overCut(from, flagged));
      more += count * (drops(decisionOf(pair)) - drops(pair.decision));
    }
  }
  return more;
}

// The name follows the content. A browser renames a second download, and a command would read the first.
function decisionsFile() {
  let hash = 0x811c9dc5;
  for (const character of [...decisions.values()].map(([decision, pair]) => decision + pair).join("")) {
    hash = Math.imul(hash ^ character.charCodeAt(0), 0x01000193);
  }
  return `report-decisions-${decisions.size}-${(hash >>> 0).toString(16).padStart(8, "0")}.tsv`;
}

function saveDecisions() {
  const rows = [run.decisionColumns, ...decisions.values()].map((row) => `${row.join("\t")}\n`);
  const href = URL.createObjectURL(new Blob(rows, { type: "text/tab-separated-values" }));
  element("a", { href, download: decisionsFile() }).click();
  savedFiles.set("last", decisionsFile());
  window.onbeforeunload = null;
}
