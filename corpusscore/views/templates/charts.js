// The three plots, as SVG at the width that the page gives them.

const MARGIN = { left: 40, right: 10, top: 8, bottom: 22 };
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const box = (left, top, right, bottom) => `M${left} ${top}H${right}V${bottom}H${left}z`;

// `x` and `y` turn a fraction of the plot's width and height into pixels. A tick is [fraction, label].
function frame(id, height, label, xTicks, yTicks) {
  const width = byId(id).clientWidth;
  const x = (fraction) => MARGIN.left + fraction * (width - MARGIN.left - MARGIN.right);
  const y = (fraction) => height - MARGIN.bottom - fraction * (height - MARGIN.top - MARGIN.bottom);
  const svg = shape("svg", { width, height, role: "img", "aria-label": label });
  for (const [at, text] of yTicks) {
    svg.append(shape("path", { class: "grid", d: `M${x(0)} ${Math.round(y(at)) + 0.5}H${x(1)}` }));
    svg.append(shape("text", { x: x(0) - 7, y: y(at) + 4, "text-anchor": "end" }, text));
  }
  for (const [at, text] of xTicks) {
    svg.append(shape("text", { x: x(at), y: height - 5, "text-anchor": "middle" }, text));
  }
  byId(id).replaceChildren(svg);
  return { svg, x, y, path: (kind, parts) => svg.append(shape("path", { class: kind, d: parts.join("") })) };
}

function roundTicks(most, label) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 5, 1)));
  const gap = [1, 2, 5, 10].map((times) => times * power).find((each) => most / each <= 5);
  return Array.from({ length: Math.floor(most / gap) + 1 }, (_, at) => [(at * gap) / most, label(at * gap)]);
}

function drawHistogram() {
  const [kept, flagged] = run.histogram;
  const totals = kept.map((count, bar) => count + flagged[bar]);
  // On a log scale, since the pairs near the cut are few beside the clean ones.
  const decades = Math.max(1, Math.log10(Math.max(...totals)));
  const height = (count) => (count ? (Math.log10(count) + 0.3) / (decades + 0.3) : 0);
  const powers = Array.from({ length: Math.floor(decades) + 1 }, (_, power) => 10 ** power);
  const scores = [0, 0.2, 0.4, 0.6, 0.8, 1].map((score) => [score, score ? score.toFixed(1) : "score 0"]);
  const counts = powers.map((count) => [height(count), compact(count)]);
  const { x, y, path } = frame("histogram", 170, "Pairs by score", scores, counts);
  const gap = x(1) - x(0) > 500 ? 1 : 0;
  const bars = (sizes) =>
    sizes.map((count, bar) => box(x(bar / STEPS), y(height(count)), x((bar + 1) / STEPS) - gap, y(0)));
  const staying = step === null ? kept : totals.map((count, bar) => (bar < step ? count : 0));
  path("goes", bars(totals.map((count, bar) => (count > staying[bar] ? count : 0))));
  path("stays", bars(staying));
  const cut = step === null ? run.threshold : step / STEPS;
  if (cut !== null) path("cut", [`M${x(cut)} ${y(1)}V${y(0)}`]);
}

function drawAlong(onPick) {
  const lines = roundTicks(run.pairs, (row) => (row ? compact(lineOf(row)) : `line ${compact(lineOf(1))}`));
  const scores = [0, 0.5, 1].map((score) => [score * 0.92, String(score)]);
  const { svg, x, y, path } = frame("along", 220, "Score along the file", lines, scores);
  const at = (row) => x(Math.min(row / run.pairs, 1));
  path(
    "goes",
    run.meanScores.map((score, bar) => box(at(bar * run.stretch), y(score * 0.92), at((bar + 1) * run.stretch), y(0))),
  );
  path("shift", run.shifts.map(([first, last]) => box(at(first - 1), y(1), Math.max(at(last), at(first - 1) + 2), y(0.96))));
  svg.addEventListener("click", (event) => {
    const fraction = (event.clientX - svg.getBoundingClientRect().left - x(0)) / (x(1) - x(0));
    const bar = Math.min(Math.max(Math.floor((fraction * run.pairs) / run.stretch), 0), run.meanScores.length - 1);
    onPick(lineOf(bar * run.stretch + 1), lineOf(Math.min((bar + 1) * run.stretch, run.pairs)));
  });
}

function drawScatter() {
  const longest = Math.log2(Math.max(8, ...run.points.map(([tokens]) => tokens))) + 0.1;
  const shortest = Math.floor(Math.min(longest - 2, ...run.points.map(([tokens]) => Math.log2(tokens))));
  const highest = Math.max(1, ...run.points.map(([, loss]) => loss)) * 1.03;
  const across = (tokens) => (Math.log2(tokens) - shortest) / (longest - shortest);
  const lengths = [];
  for (let power = shortest; power <= longest; power += longest - shortest > 6 ? 2 : 1) {
    lengths.push([across(2 ** power), power === shortest ? counted(2 ** power, "token") : String(2 ** power)]);
  }
  const { x, y, path } = frame("scatter", 220, "Loss against length", lengths, roundTicks(highest, String));
  const dots = { stays: [], goes: [] };
  for (const [tokens, loss, from, flagged] of run.points) {
    const place = `M${x(across(tokens)).toFixed(1)} ${y(loss / highest).toFixed(1)}`;
    if (overCut(from, flagged)) dots.goes.push(`${place}m0-2.8l2.6 4.6h-5.2z`);
    else dots.stays.push(`${place}m-1.5 0a1.5 1.5 0 1 0 3 0a1.5 1.5 0 1 0-3 0`);
  }
  path("dots stays", dots.stays);
  path("dots goes", dots.goes);
}
