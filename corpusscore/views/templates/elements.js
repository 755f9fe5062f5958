// The scripts of this folder are joined into one. A corpus's text only ever enters the page as a text node.
//
// The report and the live view share those up to cut.js. Each page's own script defines `root`, the document or
// shadow root; `run`, what is known of the whole; and `store`, which has the pairs and hears of what the reader does.

const byId = (id) => root.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const button = (kind, label) => element("button", { type: "button", class: kind }, label);

// A message, with its `commands` set as code, and each quotation that Python has isolated in its own direction.
const withCode = (message) =>
  message.split(/(`[^`]+`|[\u2066\u2067][^\u2069]*\u2069)/).map((part, at) => {
    if (at % 2 === 0) return part;
    const [tag, attributes] = part[0] === "`" ? ["code", {}] : ["bdi", { dir: part[0] === "\u2067" ? "rtl" : "ltr" }];
    return element(tag, attributes, part.slice(1, -1));
  });

// Text with each control character spelt out, as `printable` does it.
const spelt = (text) =>
  text.replace(/[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g, (found) => {
    const code = found.charCodeAt(0).toString(16).padStart(2, "0");
    return { "\t": "\\t", "\n": "\\n", "\r": "\\r" }[found] ?? `\\${code.length > 2 ? "u" : "x"}${code}`;
  });

const number = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function share(part, whole) {
  const percent = (100 * part) / whole;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return percent >= 99.95 && percent < 100 ? ">99.9%" : `${percent.toFixed(1)}%`;
}

// What the browser remembers under names that begin with `prefix`. Each name has an entry of its own, so two tabs
// never write over each other. Where the browser denies that, the entries last as long as the page.
function memory(prefix) {
  const unstored = new Map();
  const attempt = (action) => {
    try {
      action();
      return true;
    } catch {
      return false;
    }
  };
  return {
    all() {
      const found = new Map();
      attempt(() => {
        const names = Object.keys(localStorage).filter((name) => name.startsWith(prefix));
        for (const name of names) found.set(name.slice(prefix.length), JSON.parse(localStorage.getItem(name)));
      });
      return new Map([...found, ...unstored]);
    },
    set(name, value) {
      if (attempt(() => localStorage.setItem(prefix + name, JSON.stringify(value)))) unstored.delete(name);
      else unstored.set(name, value);
    },
    delete(name) {
      unstored.delete(name);
      attempt(() => localStorage.removeItem(prefix + name));
    },
    isLasting: () => !unstored.size,
    isChangedBy: (event) => event.key === null || event.key.startsWith(prefix),
  };
}

// A function that runs `work`, and hands its result to `show` unless it has been called again meanwhile.
function latestOnly(work, show) {
  let calls = 0;
  return async (...given) => {
    const call = ++calls;
    const result = await work(...given);
    if (call === calls) show(result);
  };
}

// The slider's position, from 0 to STEPS, or null for the default cut, which drops the flagged pairs.
const STEPS = 100;
let step = null;
// A pair is kept `from` one of them on. With this, not even a decision keeps it.
const BARRED = STEPS + 2;

const overCut = (from, flagged) => (step === null ? Boolean(flagged) : step < from);
