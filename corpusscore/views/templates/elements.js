// The scripts of this folder are joined into one. A corpus's text only ever enters the page as a text node.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("run-data").textContent);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const withCode = (message) => message.split(/`([^`]+)`/).map((part, at) => (at % 2 ? element("code", {}, part) : part));

const number = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function share(part, whole) {
  const percent = (100 * part) / whole;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return percent >= 99.95 && percent < 100 ? ">99.9%" : `${percent.toFixed(1)}%`;
}

// The slider's position, from 0 to STEPS, or null for the default cut, which drops the flagged pairs.
const STEPS = run.dropped.length - 1;
let step = null;

const overCut = (from, flagged) => (step === null ? Boolean(flagged) : step < from);
