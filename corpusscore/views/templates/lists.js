// Finding pairs, and their neighbours. Rows stay where they are after a decision.

const LINE = String.raw`\d{1,3}(?:,\d{3})+|\d+`;
const LINES = new RegExp(String.raw`^(?:(?:line|pair)s? *)?(${LINE})(?: *(?:[-–]|to) *(${LINE}))?$`, "i");
const FILTERS = ["search", "reason", "fate"];

// Between lines and the table's rows, both from 1, as in store/numbering.py. A retired line has the next one's row.
const rowOf = (line) => run.gaps.reduce((row, [first, last]) => row - Math.max(Math.min(line, last + 1) - first, 0), line);
const lineOf = (row) => run.gaps.reduce((line, [first, last]) => (line >= first ? line + last - first + 1 : line), row);
const isRetired = ({ first, last }) => first > 0 && first <= run.lastLine && rowOf(first) === rowOf(Math.min(last, run.lastLine) + 1);

// A number finds that line, and the text too. A range finds its lines, in the file's order.
function query() {
  const text = byId("search").value.trim();
  const [, first = "0", last = first] = text.match(LINES) ?? [];
  const numbers = [first, last].map((line) => Math.min(Number(line.replaceAll(",", "")), run.lastLine + 1));
  return { text, first: Math.min(...numbers), last: Math.max(...numbers), reason: byId("reason").value, fate: byId("fate").value };
}

// What the list was asked for, and its lines that have no row yet.
let listing = { sought: "", waiting: [] };

function showFound({ count, remark = [] }) {
  byId("found").textContent = count;
  byId("remark").replaceChildren(isRetired(query()) ? `The corpus that held line ${number(query().first)} was removed. ` : "", ...remark);
}

const showList = latestOnly(
  async () => {
    const asked = query();
    byId("found").textContent = "Searching…";
    const { lines, ...found } = await store.find(asked);
    return { ...found, asked, sought: folded(asked.text), first: await store.pairsAt(lines.splice(0, store.page)), waiting: lines };
  },
  (found) => {
    listing = found;
    byId("list").replaceChildren(...orElse(rowsOf(found.first, found.sought), "None here."));
    byId("more").hidden = !found.waiting.length;
    showFound(found);
    if (byId("list").getBoundingClientRect().top < byId("found").getBoundingClientRect().top) byId("list").scrollIntoView();
  },
);

// The count follows every decision. It is of the list on show, whatever has been typed since.
const showCount = latestOnly(
  async () => [listing, listing.asked && (await store.find(listing.asked))],
  ([counted, found]) => found && counted === listing && showFound(found),
);

async function showMore() {
  const own = listing;
  const found = await store.pairsAt(own.waiting.splice(0, store.page));
  if (own !== listing) return;
  byId("list").append(...rowsOf(found, own.sought));
  byId("more").hidden = !own.waiting.length;
}

function jumpTo(filters) {
  for (const id of FILTERS) byId(id).value = filters[id] ?? "";
  store.reveal(byId("pairs"));
  return store.onQuery();
}

// The neighbours open under the row, so the list keeps its filter and its place.
async function toggleNeighbours(row) {
  if (row.closest(".around") || closeNeighbours(row)) return;
  const { line } = row.pair;
  const panel = element("div", { class: "around" }, element("p", { class: "quiet gap" }, "Reading…"));
  row.after(panel);
  row.querySelector(".line").setAttribute("aria-expanded", true);
  const range = { first: lineOf(Math.max(rowOf(line) - run.neighbours, 1)), last: lineOf(rowOf(line) + run.neighbours) };
  const { lines } = await store.find({ text: "", reason: "", fate: "", ...range });
  panel.replaceChildren(...rowsOf(await store.pairsAt(lines), ""));
  panel.querySelector(`[data-line="${line}"]`).classList.add("picked");
}

function closeNeighbours(row) {
  const panel = row.nextElementSibling?.matches(".around") && row.nextElementSibling;
  if (panel) panel.remove();
  row.querySelector(".line").setAttribute("aria-expanded", false);
  return Boolean(panel);
}

function showShading() {
  for (const legend of root.querySelectorAll(".legend")) legend.hidden = legend.dataset.by !== byId("shading").value;
  allRows().forEach(redrawText);
}

function startLists() {
  byId("search").addEventListener("input", store.onTyping);
  for (const id of ["reason", "fate"]) byId(id).addEventListener("input", store.onQuery);
  byId("shading").addEventListener("input", showShading);
  byId("more").addEventListener("click", showMore);
}
