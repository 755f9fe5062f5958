// The live view: its store is the kernel. This is the body of the widget's `render`, which gives `model` and `el`.

const READY = 2; // the pairs that wait behind the one that is asked about
const UNDOABLE = 30;
const QUIET_MS = 250; // the counts and a search wait for a pause, since they go over every pair
const SLOW_MS = 4000;
const STOPPED = "The kernel has stopped or restarted. Run this view's cell again to go on.";
const SILENT = "Waiting for the kernel. If it has stopped or restarted, run this view's cell again.";

const host = element("div", { class: "corpusscore", tabindex: -1 });
const root = host.attachShadow({ mode: "open" });
root.append("Opening the review. If this stays, the kernel is busy or has stopped: run the cell again.");
el.append(host);

const run = {};
const ended = new AbortController();
const { signal } = ended;

function afterPause(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, QUIET_MS);
  };
}

// The kernel

const viewName = Math.random().toString(36).slice(2);
const unanswered = new Map();
let questions = 0;
// What is wrong with each kind of question. It shows until one of that kind is answered.
const troubles = new Map();

function showTrouble(name, message) {
  troubles.delete(name);
  if (message) troubles.set(name, message);
  if (!byId("trouble")) return message && root.replaceChildren(message);
  const kept = own.size ? ` This browser keeps ${counted(own.size, "decision")} that the run does not have yet.` : "";
  byId("trouble").hidden = !troubles.size;
  byId("trouble").firstChild.textContent = troubles.size ? [...troubles.values()].at(-1) + kept : "";
}

// The answer. After a failure, which the page shows, what waits for it does not go on.
function ask(name, given = {}, onFailure = () => {}) {
  const id = `${viewName}-${++questions}`;
  const slow = name !== "apply" && setTimeout(showTrouble, SLOW_MS, name, SILENT);
  return new Promise((resolve) => {
    unanswered.set(id, ({ answer, error }) => {
      unanswered.delete(id);
      clearTimeout(slow);
      showTrouble(name, error);
      if (error) onFailure();
      else resolve(answer);
    });
    try {
      model.send({ id, ask: name, with: given });
    } catch {
      unanswered.get(id)({ error: STOPPED });
    }
  });
}

function onMessage(message) {
  if (unanswered.has(message.id)) unanswered.get(message.id)(message);
  else if (run.pairs && ["decide", "apply", "cell"].includes(message.ask) && !message.error) onChange();
}

// A decision stays in the browser until the run has it, so the next view saves what a stopped kernel never got.
// To send one twice, or late, does no harm: it has its time.
let isSending = false;

async function send() {
  if (isSending || !own.size) return;
  const sent = own;
  isSending = true;
  await ask("decide", { rows: [...sent.values()].map(fileRow) }, () => (isSending = false));
  isSending = false;
  readDecisions();
  for (const [hash, { row, time }] of sent) {
    hearOf({ [hash]: [row[0], time] });
    if (own.get(hash)?.time === time) entries.delete(hash);
  }
  onChange();
}

// The status

let changes = 0;

function onChange() {
  changes += 1;
  readDecisions();
  send();
  if (troubles.size) showTrouble();
  byId("status").setAttribute("aria-busy", true);
  allRows().forEach(markFate);
  showStatusSoon();
}

const showExport = () => run.dropped && showOutcome(droppedByRun(), { command: run.command + cutOption() });

async function showStatus() {
  const before = changes;
  const shown = [...allRows().map(({ pair }) => pair), ...ready];
  const { standings, decided, now, ...status } = await ask("status", { step, lines: shown.map(({ line }) => line) });
  if (before !== changes || own.size) return;
  clockAhead = now - Date.now();
  Object.assign(run, status);
  for (const [at, pair] of shown.entries()) stored.delete(Object.assign(pair, standingAt(standings, at)).hash);
  hearOf(decided);
  for (const row of allRows()) row.querySelector(".about .standing").replaceWith(verdict(row.pair));
  byId("marks").textContent = run.marks ? `${counted(run.marks, "mark")} saved` : "No marks yet";
  byId("estimates").hidden = !run.estimate;
  byId("no-estimate").hidden = Boolean(run.estimate);
  for (const count of root.querySelectorAll(".sampled")) count.textContent = number(run.sampled);
  for (const [part, text] of Object.entries(run.estimate)) byId(`bad-${part}`).textContent = text;
  byId("advice").replaceChildren(...run.advice.map((sentence) => element("li", {}, sentence)));
  byId("unapplied").hidden = byId("apply").disabled = run.isApplied;
  showExport();
  drawCharts();
  if (!byId("pairs").hidden) showCount();
  byId("status").setAttribute("aria-busy", false);
  // Another tab, or a cell, may have decided on a pair that waits here. None is taken from under the keys.
  ready = ready.filter((pair) => wordOn(pair) === "none");
  if (asked() && wordOn(asked().pair) !== "none" && !(hasKeys && document.hasFocus())) askNext();
  else fillQueue();
}

const showStatusSoon = afterPause(showStatus);

async function apply() {
  if (byId("apply").matches(".working")) return;
  const end = () => Object.assign(byId("apply"), { className: "urgent", textContent: "Apply to the run" });
  Object.assign(byId("apply"), { className: "urgent working", textContent: "Applying…" });
  await ask("apply", {}, end);
  end();
  onChange();
}

// The pairs to judge. The one that is asked about is on top, and those before it follow.

const passed = new Set(); // every line that this view has offered, other than skipped ones that were asked for again
const skipped = new Set();
let ready = [];
let isFilling = false;
const asked = () => byId("queue").querySelector(".asked");

async function fillQueue() {
  const count = READY + !asked() - ready.length;
  if (isFilling || count <= 0) return;
  isFilling = true;
  const offered = pairsOf(await ask("offer", { count, passed: [...passed] }, () => (isFilling = false)));
  isFilling = false;
  for (const { line } of offered) passed.add(line);
  ready.push(...offered);
  byId("finished").hidden = offered.length > 0;
  if (offered.length && !asked()) askNext();
}

function askNext() {
  const last = asked();
  if (last) {
    closeNeighbours(last);
    last.classList.remove("asked");
    if (wordOn(last.pair) === "none") skipped.add(last.pair.line);
  }
  if (ready.length) byId("queue").prepend(filled(pairRow(ready.shift()), { class: "pair asked" }, []));
  for (const old of [...byId("queue").children].slice(UNDOABLE)) old.remove();
  showQueue();
  fillQueue();
}

function askAgain(row) {
  if (row.parentNode !== byId("queue") || row === asked()) return;
  for (const each of [row, asked()].filter(Boolean)) closeNeighbours(each);
  if (asked()) ready.unshift(asked().pair);
  asked()?.remove();
  row.classList.add("asked");
  skipped.delete(row.pair.line);
  byId("queue").prepend(row);
  showQueue();
}

function showQueue(scroll = true) {
  byId("skipped").hidden = !skipped.size;
  byId("left").textContent = counted(skipped.size, "pair");
  if (hasKeys && !byId("judge").hidden) select(byId("queue"), { scroll: scroll && asked() && !isInSight(asked()) });
}

function offerSkipped() {
  for (const line of [...skipped, ...ready.splice(0).map((pair) => pair.line)]) passed.delete(line);
  skipped.clear();
  showQueue();
  fillQueue();
}

// The page

const store = {
  page: 20,
  async find(sought) {
    const { total, lines } = await ask("find", { ...sought, step }, () => (byId("found").textContent = ""));
    return { lines, count: counted(total, "pair"), remark: total > lines.length ? [`The list ends after the first ${number(lines.length)}.`] : [] };
  },
  pairsAt: async (lines) => pairsOf(await ask("pairs", { lines })),
  atCut: (count) => ask("at_cut", { step, each_side: count }),
  reveal: (section) => showTab(section.id),
  onChange,
  onQuery: showList,
  onTyping: afterPause(showList),
  askNext,
  askAgain,
};

function drawCharts() {
  if (byId("cut").hidden || !run.histogram) return;
  drawHistogram();
  drawAlong((first, last) => jumpTo({ search: `${first}-${last}` }));
}

function showTab(name) {
  const from = current?.closest("section");
  if (from) from.lastCurrent = current;
  for (const tab of root.querySelectorAll("[role=tab]")) {
    tab.setAttribute("aria-selected", tab.value === name);
    byId(tab.value).hidden = tab.value !== name;
  }
  if (byId(name).lastCurrent?.isConnected) select(byId(name).lastCurrent, { scroll: false });
  drawCharts();
}

function openTab({ value: name }) {
  showTab(name);
  if (name === "judge") showQueue();
  if (name === "cut") showPairsAtCut();
  if (name === "pairs") byId("list").firstChild ? showCount() : showList();
}

function onCutRest() {
  if (!byId("cut").hidden) showPairsAtCut();
  if (["goes", "stays"].includes(byId("fate").value)) showList();
}

// The view has the keys from a click in it until a click or the focus goes elsewhere. That holds even if the focus
// falls back to the cell or the page, as it does from a chart or a button that hides: there D D would delete the cell.
let hasKeys = false;

function takeKeys(has) {
  host.toggleAttribute("data-keys", (hasKeys = has));
  if (has && !byId("judge").hidden && current !== asked()) showQueue(false);
}

function startOwningKeys() {
  const first = { capture: true, signal };
  const isInside = (event) => event.composedPath().includes(host);
  window.addEventListener("pointerdown", (event) => takeKeys(isInside(event)), first);
  window.addEventListener("focusin", (event) => isInside(event) ? hasKeys || takeKeys(true) : event.target.contains(host) || takeKeys(false), first);
  window.addEventListener("keydown", (event) => {
    const isSave = (event.ctrlKey || event.metaKey) && event.code === "KeyS";
    if (!hasKeys || isSave || !host.checkVisibility()) return;
    event.stopImmediatePropagation();
    onKey(event, event.composedPath()[0]);
  }, first);
}

// A notebook's theme need not be the system's. Light text around the view means a dark one.
function followTheme() {
  const [red, green, blue] = getComputedStyle(el).color.match(/[\d.]+/g) ?? [];
  host.style.colorScheme = Number(red) + Number(green) + Number(blue) > 384 ? "dark" : "light";
}

function start(page) {
  Object.assign(run, page.run);
  root.innerHTML = page.html;
  clockAhead = page.now - Date.now();
  entries = memory(`corpusscore-${run.folder}-unsent-`);
  startLists();
  startKeys();
  startOwningKeys();
  const onCutRestSoon = afterPause(onCutRest);
  startCut(() => [showExport, drawCharts, onChange, onCutRestSoon].forEach((follow) => follow()), signal);
  for (const tab of root.querySelectorAll("[role=tab]")) tab.addEventListener("click", () => openTab(tab));
  const clicks = {
    apply,
    resume: offerSkipped,
    undo: () => (showQueue(), undo()),
    skip: (event) => event.detail < 2 && asked() && decide(asked()),
    dismiss: () => (troubles.clear(), showTrouble()),
  };
  for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
  // Another process may have decided or exported meanwhile.
  window.addEventListener("focus", onChange, { signal });
  host.addEventListener("pointerenter", showStatusSoon);
  const [resizing, theming] = [new ResizeObserver(() => (followTheme(), drawCharts())), new MutationObserver(followTheme)];
  resizing.observe(host);
  theming.observe(document.body, { attributes: true });
  signal.addEventListener("abort", () => [resizing, theming].forEach((observer) => observer.disconnect()));
  onChange();
  fillQueue();
}

model.on("msg:custom", onMessage);
ask("start").then(start);
return () => {
  ended.abort();
  model.off("msg:custom", onMessage);
};
