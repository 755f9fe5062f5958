// Keys and clicks. A key acts on the current pair alone, which is outlined, and only while that is in sight.

const SEEN_PIXELS = 60;

// A row, or the note at the end of its section. It is `picked` if the reader moved to it.
let current = null;
let isPicked = false;
// Each decision or skip, with what it replaced. It can be undone for as long as its row is on the page.
const undoable = [];

// Whether a line or two of it are on top at their place in the window: not scrolled away, and not under a bar.
function isInSight(node) {
  const { left, right, top, bottom, height } = node.getBoundingClientRect();
  const x = (Math.max(left, 0) + Math.min(right, innerWidth)) / 2;
  let seen = 0;
  for (let y = Math.max(top, 0) + 5; y < Math.min(bottom, innerHeight); y += 10) seen += 10 * node.contains(root.elementFromPoint(x, y));
  return seen >= Math.min(SEEN_PIXELS, height - 10);
}

// A section that asks about one pair at a time always has that one current.
function select(node, { picked = false, scroll = true } = {}) {
  const asking = node.closest(".asking");
  current?.classList.remove("current");
  current = asking ? (asking.querySelector(".asked") ?? asking.querySelector(".end")) : node;
  isPicked = picked && !asking;
  current.classList.add("current");
  current.focus({ preventScroll: true });
  if (scroll) current.scrollIntoView({ block: "nearest" });
}

// Moving on after a decision passes over the open neighbours of a row. The arrows go through them.
async function move(from, offset, { picked = false, scroll = true } = {}) {
  const beside = () => {
    const stops = [...from.closest("section").querySelectorAll(".pair, .end")].filter(
      (each) => picked || !each.closest(".around") || each.parentNode === from.parentNode,
    );
    return stops[stops.indexOf(from) + offset] ?? from;
  };
  const next = beside();
  select(next, { picked, scroll });
  if (next !== byId("end") || !listing.waiting.length) return;
  await showMore();
  if (current === next && from.isConnected) select(beside(), { picked, scroll });
}

// Without a word, it is a skip.
function decide(row, word, scroll = true) {
  undoable.push({ row, before: wordOn(row.pair), after: word ?? wordOn(row.pair) });
  if (word) record(row.pair, word);
  if (row.matches(".asked")) store.askNext();
  else move(row, word === "none" ? 0 : 1, { scroll });
}

// The decision on a pair that the reader has moved to, or else the last one in this section.
function undo() {
  const section = current.closest("section");
  const at = undoable.findLastIndex(({ row }) => section.contains(row));
  const { row, before, after } = undoable[at] ?? {};
  if (isPicked && current.pair && current !== row && wordOn(current.pair) !== "none") return record(current.pair, "none");
  if (!row) return;
  if (section.matches(".asking")) store.askAgain(row);
  else if (!isInSight(row)) return select(row);
  undoable.splice(at, 1);
  // What was said elsewhere since is not this page's to take back.
  if (before !== after && wordOn(row.pair) === after) record(row.pair, before);
  select(row);
}

function toggleWhy(row, opener) {
  const open = row.querySelector(".notes ul");
  if (open) open.remove();
  else row.querySelector(".notes").append(whyList(row.pair));
  opener.setAttribute("aria-expanded", !open);
}

function onClick(event) {
  const { target } = event;
  const row = target.closest(".pair");
  if (target.matches("[data-reason], [data-lines], [data-fate]")) {
    event.preventDefault();
    jumpTo({ search: target.dataset.lines, reason: target.dataset.reason, fate: target.dataset.fate });
  }
  if (!row) return;
  if (target.matches(".choice button")) {
    // The second click of a double one would take the first back, or fall on the next pair.
    if (event.detail < 2) decide(row, wordOn(row.pair) === target.value ? "none" : target.value, false);
    return current?.focus({ preventScroll: true });
  }
  // To read up on a pair that is decided does not turn the keys back to it.
  if (!target.matches("button") || wordOn(row.pair) === "none") select(row, { picked: true, scroll: false });
  if (target.matches(".line")) toggleNeighbours(row);
  else if (target.matches(".why")) toggleWhy(row, target);
  else if (target.matches(".whole")) redrawText(Object.assign(row, { isWhole: true }));
}

const ACTIONS = {
  k: (row) => decide(row, "keep"),
  d: (row) => decide(row, "drop"),
  s: (row) => decide(row),
  n: toggleNeighbours,
  u: undo,
};

// A key goes by its place on the keyboard, unless it bears one of these letters itself.
function onKey(event, target) {
  if (!current?.isConnected || !current.checkVisibility() || target.matches("[type=search]")) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const action = ACTIONS[event.key.toLowerCase()] ?? ACTIONS[event.code.replace("Key", "").toLowerCase()];
  const offset = !target.matches("input, select") && { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const isSeen = current.pair ? isInSight(current) : true;
  if (!action && !(offset && isSeen && !current.closest(".asking"))) return;
  event.preventDefault();
  if (!action) move(current, offset, { picked: true });
  else if (event.repeat) return; // a key that is held down must not judge what nobody has read
  else if (!isSeen) current.scrollIntoView({ block: "nearest" });
  else if (current.pair || action === undo) action(current);
}

function startKeys() {
  root.addEventListener("click", onClick);
  root.addEventListener("keyup", ({ key, target }) => {
    const row = key === "Tab" && target.closest(".pair");
    if (!row || row.closest(".asking")) return;
    select(row, { picked: true });
    target.focus();
  });
}
