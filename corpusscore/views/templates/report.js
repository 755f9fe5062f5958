// The report: its store is the pairs that the page holds, and the browser keeps its decisions until they are saved.

const root = document;

async function unpacked(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at += 1) bytes[at] = characters.charCodeAt(at);
  const inflating = new DecompressionStream("deflate");
  const writer = inflating.writable.getWriter();
  writer.write(bytes);
  writer.close();
  return new Response(inflating.readable).json();
}

const [run, ...blocks] = await Promise.all(byId("data").textContent.split(" ").map(unpacked));
const pairs = blocks.flatMap(pairsOf).sort((one, other) => one.rank - other.rank);
const pairOfLine = new Map(pairs.map((pair) => [pair.line, pair]));
const pairOfHash = new Map(pairs.map((pair) => [pair.hash, pair]));
const toReview = run.toReview.map((line) => pairOfLine.get(line)).filter(Boolean);
const isDecided = (pair) => wordOn(pair) !== "none";

// Finding

const FATES = { "": () => true, review: () => true, goes, stays: (pair) => !goes(pair), decided: isDecided };
const searched = (pair) => (pair.searched ??= folded([...pair.texts, ...pair.meta.map(([, value]) => value)].join("\n")));

// The lines, with the first and last of each stretch that the page lacks among them.
function withGaps(lines, first, last) {
  const bounds = [rowOf(Math.max(first, 1)) - 1, ...[...lines, Math.min(last, run.lastLine) + 1].map(rowOf)];
  return bounds.slice(1).flatMap((row, at) => [...(row > bounds[at] + 1 ? [[bounds[at] + 1, row - 1].map(lineOf)] : []), lines[at]]).slice(0, -1);
}

function find(asked) {
  const { text, first, last, reason, fate } = asked;
  const sought = folded(text);
  const wanted = (fate === "review" ? toReview : pairs).filter((pair) => !reason || pair.reasons.includes(reason)).filter(FATES[fate]);
  const within = ({ line }) => line >= first && line <= last;
  const inRange = wanted.filter(within).map(({ line }) => line).sort((one, other) => one - other);
  const holding = wanted.filter((pair) => !within(pair) && (text ? searched(pair).includes(sought) : !last));
  const lines = [...(reason || fate ? inRange : withGaps(inRange, first, last)), ...holding.map(({ line }) => line)];
  return { lines, ...coverage(asked, inRange.length + holding.length) };
}

// What a count covers, and the command that finds what the page lacks.
function coverage({ text, first, last, reason, fate }, found) {
  const inRun = { "": reason ? run.counts[reason] : run.pairs, goes: dropped(), stays: run.pairs - dropped() }[fate];
  const total = pairs.length === run.pairs || fate === "review" ? found : text || (fate && reason) ? undefined : inRun;
  const asFirst = run.firstReasons[reason];
  const remark = asFirst && asFirst !== total && !text && !fate ? [`The summary counts the ${number(asFirst)} that have it as their first reason. `] : [];
  if (total === found) return { count: counted(found, "pair"), remark };
  const sought = first < last ? `--lines ${first}-${last}` : text && `--search='${spelt(text).replaceAll("'", "'\\''")}'`;
  const options = [sought, reason && `--reason ${reason}`, total && reason && `--top ${total}`].filter(Boolean);
  remark.push(`This page holds ${number(pairs.length)} of the run's ${number(run.pairs)} pairs: those to review, then the worst.`);
  if (options.length) remark.push(" To look through them all: ", showCommand(options.join(" ")));
  return { count: total ? `${number(found)} of ${counted(total, "pair")}` : `${counted(found, "pair")} on this page`, remark };
}

// Each list is an entry of the browser's history, so Back returns to the one before, and a reload stays.
const filters = () => Object.fromEntries(FILTERS.map((id) => [id, byId(id).value]));

async function showPlace() {
  await showList();
  showEnd();
  if (byId("fate").value !== "review" || byId("search").value) return;
  const rows = [...byId("list").querySelectorAll(".pair")];
  select(rows[rows.findLastIndex(({ pair }) => isDecided(pair)) + 1] ?? byId("end"));
}

function restorePlace() {
  if (!history.state) history.replaceState(filters(), "");
  for (const id of FILTERS) byId(id).value = history.state[id];
  return showPlace();
}

const store = {
  page: 100,
  find,
  pairsAt: (lines) => lines.map((line) => pairOfLine.get(line) ?? line),
  atCut(count) {
    const linesOf = (over) => pairs.filter((pair) => overCut(pair.from, pair.flagged) === over).map(({ line }) => line);
    return [linesOf(true).slice(-count), linesOf(false).slice(0, count)];
  },
  reveal: (section) => section.scrollIntoView(),
  onChange: showDecisions,
  onQuery() {
    history.pushState(filters(), "");
    return showPlace();
  },
  onTyping() {
    history[history.state.search ? "replaceState" : "pushState"](filters(), "");
    showList().then(showEnd);
  },
};

// Deciding

// The browser's decisions that the run did not have when this page was written.
const pending = () => [...own.keys()].filter(isLater);
const savedFiles = memory(`corpusscore-${run.key}-saved-`);

// A decision covers every copy of its pair.
function dropped() {
  let count = droppedByRun();
  for (const pair of pending().map((hash) => pairOfHash.get(hash)).filter(Boolean)) {
    for (const [from, flagged, size] of pair.copies?.fates ?? [[pair.from, pair.flagged, 1]]) {
      count += size * (drops(wordOn(pair), from, flagged) - drops(storedWord(pair.hash), from, flagged));
    }
  }
  return count;
}

const fileText = () => [run.decisionColumns.join("\t"), ...pending().map((hash) => fileRow(own.get(hash))), ""].join("\n");

// The name follows the content. A browser renames a second download, and a command would read the first.
function fileName() {
  let hash = 0x811c9dc5;
  for (const character of fileText()) hash = Math.imul(hash ^ character.charCodeAt(0), 0x01000193);
  return `report-decisions-${pending().length}-${(hash >>> 0).toString(16).padStart(8, "0")}.tsv`;
}

function save() {
  readDecisions();
  const href = URL.createObjectURL(new Blob([fileText()], { type: "text/tab-separated-values" }));
  element("a", { href, download: fileName() }).click();
  savedFiles.set("last", fileName());
  showDecisions();
}

function showDecisions() {
  readDecisions();
  const [hashes, name] = [pending(), fileName()];
  const [isSaved, file] = [savedFiles.all().get("last") === name, hashes.length ? ` --decisions ${name}` : ""];
  const withdrawn = hashes.filter((hash) => wordOn({ hash }) === "none").length;
  const uncounted = hashes.filter((hash) => !pairOfHash.has(hash)).length;
  const made = [hashes.length > withdrawn && counted(hashes.length - withdrawn, "decision"), withdrawn && counted(withdrawn, "withdrawal")];
  byId("decisions").hidden = !hashes.length;
  byId("learn").parentNode.hidden = !hashes.length && !run.marks;
  byId("decided").textContent = [
    `${made.filter(Boolean).join(" and ")}, ${isSaved ? "saved. Run these commands beside that file" : "not saved yet"}.`,
    uncounted ? ` The count leaves out ${number(uncounted)} on pairs that this page does not hold.` : "",
  ].join("");
  byId("save").classList.toggle("urgent", !isSaved);
  window.onbeforeunload = entries.isLasting() || isSaved ? null : (event) => event.preventDefault();
  showOutcome(dropped(), { command: run.command + file + cutOption(), training: run.training + file + cutOption(), learn: run.learnCommand + file });
  showEnd();
  if (["goes", "stays", "decided"].includes(byId("fate").value)) showCount();
}

function showEnd() {
  const left = toReview.filter((pair) => !isDecided(pair)).length;
  byId("reviewed").hidden = byId("fate").value !== "review";
  byId("skipped").hidden = !left;
  byId("left").textContent = `${number(left)} of the ${number(toReview.length)}`;
}

function drawCharts() {
  drawHistogram();
  drawScatter();
  drawAlong((first, last) => jumpTo({ search: `${first}-${last}` }));
}

entries = memory(`corpusscore-${run.key}-pair-`);
hearOf(run.decided);
startLists();
startKeys();
startCut(() => {
  showDecisions();
  showPairsAtCut();
  drawCharts();
  if (["goes", "stays"].includes(byId("fate").value)) showList();
});
byId("save").addEventListener("click", save);
byId("resume").addEventListener("click", () => select(allRows().find((row) => byId("list") === row.parentNode && !isDecided(row.pair)) ?? byId("end")));
window.addEventListener("keydown", (event) => onKey(event, event.target));
window.addEventListener("storage", showDecisions);
window.addEventListener("resize", drawCharts);
window.addEventListener("popstate", () => (history.state ? restorePlace() : history.replaceState(filters(), "")));

showDecisions();
drawCharts();
await showPairsAtCut();
await restorePlace();
if (Object.values(filters()).some(Boolean) && !current) store.reveal(byId("pairs"));
document.body.removeAttribute("aria-busy");
