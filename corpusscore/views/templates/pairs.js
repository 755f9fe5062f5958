// The row that shows one pair.

const PIECES_SHOWN = 3; // of those at fault or with a hit, before the whole text is asked for
const LEFTWARD = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{1e900}-\u{1e95f}]/gu;

// The pairs that these columns hold, as `PairColumns` made them. What only a row needs is read when one is drawn.
function pairsOf({ each, meta, why, words, loss, pieces, shortened, brief, copies, decided }) {
  const ragged = ([sizes, ...fields]) => {
    let total = 0;
    const starts = sizes.map((size) => (total += size) - size);
    return (at) => Array.from({ length: sizes[at] }, (_, place) => fields.map((field) => field[starts[at] + place]));
  };
  const spans = { words: words.map(ragged), loss: loss.map(ragged) };
  const piecesAt = pieces ? ragged(pieces) : () => [];
  const [isShortened, isBrief] = [new Set(shortened), new Set(brief)];
  let explained = 0;
  hearOf(decided);
  return each.line.map((_, at) => ({
    ...standingAt(each, at),
    hash: `0x${each.hash[at]}`,
    rank: each.rank?.[at],
    texts: [each.source[at], each.target[at]],
    meta: Object.entries(meta).flatMap(([name, values]) => (values[at] ? [[name, values[at]]] : [])),
    why: (each.flagged[at] && why[explained++]) || [],
    copies: copies[`0x${each.hash[at]}`],
    isShortened: isShortened.has(at),
    isBrief: isBrief.has(at),
    spans: (side) => spans[byId("shading").value][side](at),
    pieces: () => piecesAt(at),
  }));
}

function standingAt({ line, score, from, flagged, reasons }, at) {
  return { line: line[at], score: score[at], from: from[at], flagged: flagged[at], reasons: reasons[at].match(/\S+/g) ?? [] };
}

// Text in the one form that views/search.py gives it too.
let alike;
function folded(text) {
  alike ??= run.alike.map(([first, ...others]) => [new RegExp(`[${others.join("")}]`, "g"), first]);
  const plain = text.normalize("NFKD").toLowerCase();
  return /[\u03c2-\u06ff]/.test(plain) ? alike.reduce((form, pair) => form.replace(...pair), plain) : plain;
}

// For each character, whether it is part of a hit.
function hitsIn(characters, sought) {
  const hits = characters.map(() => false);
  if (!sought) return hits;
  const forms = characters.map(folded);
  const owners = forms.flatMap((form, at) => Array(form.length).fill(at));
  const text = forms.join("");
  for (let at = text.indexOf(sought); at >= 0; at = text.indexOf(sought, at + sought.length)) {
    hits.fill(true, owners[at], owners[at + sought.length - 1] + 1);
  }
  return hits;
}

// A node for each run of characters that look alike. An accent goes with its letter, which it cannot be drawn without.
function painted(characters, sought, shades = []) {
  const [hits, runs] = [hitsIn(characters, sought), []];
  for (const [at, character] of characters.entries()) {
    const last = runs.at(-1);
    if (last && ((last.hit === hits[at] && last.shade === shades[at]) || /\p{M}/u.test(character))) last.text += character;
    else runs.push({ text: character, hit: hits[at], shade: shades[at] });
  }
  return runs.map(({ text, hit, shade }) => {
    const node = hit ? element("mark", {}, spelt(text)) : spelt(text);
    return shade ? element("span", { class: `shade${shade}` }, node) : node;
  });
}

// A function that draws a stretch of one side. Offsets count code points, as Python does.
function sideOf(pair, side, characters, sought) {
  const shades = new Uint8Array(characters.length + 1);
  let done = 0;
  for (const [gap, length, shade] of pair.spans(side)) shades.fill(shade, (done += gap), (done += length) + !length);
  return (start, end) => {
    const text = characters.slice(start, end).join("");
    const dir = 3 * (text.match(LEFTWARD)?.length ?? 0) > (text.match(/\p{L}/gu)?.length ?? 0) ? "rtl" : "ltr";
    const ending = end === characters.length && shades[end] ? element("span", { class: `shade${shades[end]} ending` }) : "";
    const kind = `side ${side ? "target" : "source"}${text.trim() ? "" : " blank"}`;
    return element("div", { class: kind, dir, lang: "" }, ...painted(characters.slice(start, end), sought, shades.subarray(start)), ending);
  };
}

// The two sides, piece by piece if they were judged so. A long text shows what is at fault or was sought, or else its
// worst piece, in its context.
function textOf({ pair, sought, isWhole }) {
  const characters = pair.texts.map((text) => [...text]);
  const lengths = characters.map(({ length }) => length);
  const [source, target] = characters.map((each, side) => sideOf(pair, side, each, sought));
  const hasHit = (side, start, end) => sought && folded(characters[side].slice(start, end).join("")).includes(sought);
  const [pieces, limit] = [pair.pieces(), run.shownAtFirst];
  const isShort = isWhole || Math.max(...lengths) <= limit;
  if (!pieces.length) {
    const isCut = !isShort && !hasHit(0, limit) && !hasHit(1, limit);
    const [one, other] = lengths.map((length) => (isCut ? Math.min(length, limit) : length));
    return [element("div", { class: "piece" }, source(0, one), target(0, other)), isCut ? button("whole", "Show the whole text") : ""];
  }
  const held = pieces.filter(([start, , from]) => start <= lengths[0] && from <= lengths[1]);
  const where = (test) => held.flatMap((piece, at) => (test(piece) ? [at] : [])).slice(0, PIECES_SHOWN);
  const notable = [...where((piece) => piece[4] !== null), ...where(([a, b, c, d]) => hasHit(0, a, b) || hasHit(1, c, d))];
  const worst = held.reduce((best, piece, at) => (piece[5] > held[best][5] ? at : best), 0);
  const isShown = (at) => isShort || (notable.length ? notable : [worst]).some((each) => Math.abs(each - at) <= 1);
  const parts = [];
  for (let at = 0; at < held.length; ) {
    const [first, [a, b, c, d, fault]] = [at, held[at]];
    if (isShown(at++)) {
      const name = fault === null ? "" : element("p", { class: "standing" }, `Piece ${number(at)} of ${number(pieces.length)}${fault && ": "}${fault}`);
      parts.push(element("div", { class: name ? "piece at-fault" : "piece" }, name, source(a, b), target(c, d)));
      continue;
    }
    while (at < held.length && !isShown(at)) at += 1;
    const faults = held.slice(first, at).filter((piece) => piece[4] !== null).length;
    parts.push(button("whole", `⋯ ${counted(at - first, "more piece")}${faults ? `, ${number(faults)} at fault` : ""}`));
  }
  return parts;
}

function verdict(pair) {
  return element(
    "span",
    { class: pair.flagged ? "standing flagged" : "standing" },
    element("span", { class: "quiet", title: pair.rank ? `rank ${number(pair.rank)}` : "" }, `score\u00a0${pair.score.toFixed(2)}`),
    element("span", { class: "reasons" }, pair.reasons.join(", ")),
  );
}

const showCommand = (options) => element("code", {}, `${run.showCommand} ${options}`);

function copiesNote({ line, copies: { lines, fates }, reasons }) {
  const count = fates.reduce((sum, [, , size]) => sum + size, 0);
  const others = lines.filter((each) => each !== line).slice(0, lines.length - 1);
  const more = count - 1 - others.length;
  const named = `${others.length > 1 ? "lines" : "line"} ${others.join(", ")}${more ? ` and ${number(more)} more` : ""}`;
  const remedy = reasons.includes("duplicate") ? " To drop only the repeats, export with `--unique pair`." : "";
  const covers = count === 2 ? "both" : `all ${number(count)}`;
  return element("p", { class: "copies" }, ...withCode(`The same text is at ${named}, and a decision covers ${covers}.${remedy}`));
}

function notes({ pair, sought }) {
  const meta = pair.meta.flatMap(([name, value]) => [" · ", element("bdi", {}, name), ": ", element("bdi", {}, ...painted([...value], sought))]);
  const remarks = [
    pair.copies && copiesNote(pair),
    pair.from === BARRED && element("p", {}, "It holds a test sentence, so it goes even if you keep it."),
    pair.isShortened && element("p", { class: "rest" }, "The text goes on. All of it: ", showCommand(`--lines ${pair.line}`)),
  ];
  return [...meta.slice(1), ...remarks.filter(Boolean)];
}

function whyList(pair) {
  const sentences = [...pair.reasons.map((reason) => `${reason}: ${run.meanings[reason]}.`), ...pair.why].map(withCode);
  if (pair.isBrief) sentences.push(["In full: ", showCommand(`--line ${pair.line}`)]);
  return element("ul", {}, ...sentences.map((parts) => element("li", {}, ...parts)));
}

function pairRow(pair, sought = "") {
  const opener = (kind, label) => filled(button(kind, label), { "aria-expanded": false }, []);
  const choice = (value, label) => element("button", { type: "button", value }, label);
  const row = Object.assign(element("article", { class: "pair", tabindex: 0, "data-line": pair.line }), { pair, sought });
  row.append(
    element("div", { class: "about" }, opener("line", `line ${pair.line}`), " ", verdict(pair), opener("why", "why?")),
    element("div", { class: "text" }, ...textOf(row)),
    element("div", { class: "notes" }, ...notes(row)),
    element("div", { class: "choice" }, choice("keep", "Keep"), choice("drop", "Drop")),
  );
  return markFate(row);
}

const redrawText = (row) => row.querySelector(".text").replaceChildren(...textOf(row));

function gapRow([first, last]) {
  const [lines, range] = first === last ? [`Line ${number(first)} is`, first] : [`Lines ${number(first)} to ${number(last)} are`, `${first}-${last}`];
  return element("p", { class: "quiet gap" }, `${lines} not in this page: `, showCommand(`--lines ${range}`));
}

// A store gives a pair, or the first and last of some lines that it lacks.
const rowsOf = (found, sought) => found.map((each) => (Array.isArray(each) ? gapRow(each) : pairRow(each, sought)));
const orElse = (rows, otherwise) => (rows.length ? rows : [element("p", { class: "quiet nothing" }, otherwise)]);
const allRows = () => [...root.querySelectorAll(".pair")];

function markFate(row) {
  row.classList.toggle("goes", goes(row.pair));
  for (const choice of row.querySelectorAll(".choice button")) choice.setAttribute("aria-pressed", choice.value === wordOn(row.pair));
  return row;
}
