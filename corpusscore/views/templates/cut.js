// The slider, and the export that its cut and the decisions give.

const AT_THE_CUT = 3;

const showPairsAtCut = latestOnly(
  async () => Promise.all((await store.atCut(AT_THE_CUT)).map(store.pairsAt)),
  ([over, under]) => {
    byId("last-to-go").replaceChildren(...orElse(rowsOf(over), "No pair goes."));
    byId("first-to-stay").replaceChildren(...orElse(rowsOf(under), "No pair stays."));
  },
);

const droppedByRun = () => (step === null ? run.droppedByDefault : run.dropped[step]);
const cutOption = () => (step === null ? "" : ` --max-score ${step / STEPS}`);

// `commands` has each one's text by its element's id.
function showOutcome(dropped, commands) {
  byId("outcome").replaceChildren(
    `At ${step === null ? "the default cut" : `a cut of ${(step / STEPS).toFixed(2)}`}, the export drops `,
    element("strong", {}, counted(dropped, "pair")),
    ` (${share(dropped, run.pairs)}) and keeps ${number(run.pairs - dropped)}.`,
  );
  for (const [id, text] of Object.entries(commands).filter(([id, text]) => byId(id) && byId(id).textContent !== text)) {
    byId(id).textContent = byId(id).title = text;
    byId(id).nextElementSibling.textContent = "Copy";
  }
  allRows().forEach(markFate);
}

async function copyCommand({ target }) {
  try {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(target.previousElementSibling);
  }
}

// A cut belongs to one ranking of one run: in another, the same score means something else. Every tab follows it.
function startCut(onMove, signal) {
  const saved = memory(`corpusscore-${run.folder}-${run.ranking}-`);
  const read = () => {
    step = saved.all().get("cut") ?? null;
    byId("slider").value = step === null ? (run.threshold ?? 1) : step / STEPS;
    byId("reset").hidden = step === null;
  };
  const move = (to) => {
    saved.set("cut", to);
    read();
    onMove();
  };
  read();
  byId("slider").addEventListener("input", () => move(Math.round(byId("slider").value * STEPS)));
  byId("reset").addEventListener("click", () => move(null));
  window.addEventListener("storage", (event) => saved.isChangedBy(event) && (read(), onMove()), { signal });
  for (const copy of root.querySelectorAll(".command button")) copy.addEventListener("click", copyCommand);
}
