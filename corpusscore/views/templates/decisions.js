// The reader's own decisions, by the pair's hash: keep, drop, or none, which withdraws one made in Python.

const DECISIONS_FILE = "report-decisions.tsv";
const STORAGE_KEY = `corpusscore-${run.key}`;

// A browser may deny storage to a local file. Decisions then last as long as the page.
function remembered() {
  try {
    return new Map(JSON.parse(localStorage.getItem(STORAGE_KEY)));
  } catch {
    return new Map();
  }
}

function remember() {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify([...decisions]));
  } catch {
    window.onbeforeunload = (event) => event.preventDefault();
  }
}

const decisions = remembered();

function decisionOf(pair) {
  const decision = decisions.get(pair.hash)?.[0] ?? pair.decision;
  return decision === "none" ? undefined : decision;
}

// Shortened, and with a leading apostrophe where a spreadsheet would see a formula or an opening quote.
const excerpt = (text) => [...text].slice(0, run.excerpt).join("").replace(/^(?=\s*[=+\-@"])/, "'");

function decide(pair, decision) {
  if (decision === (pair.decision ?? "none")) decisions.delete(pair.hash);
  else decisions.set(pair.hash, [decision, pair.hash, pair.line, ...pair.texts.map(excerpt)]);
  remember();
}

function saveDecisions() {
  const rows = [run.decisionColumns, ...decisions.values()].map((row) => `${row.join("\t")}\n`);
  const href = URL.createObjectURL(new Blob(rows, { type: "text/tab-separated-values" }));
  element("a", { href, download: DECISIONS_FILE }).click();
  window.onbeforeunload = null;
}
