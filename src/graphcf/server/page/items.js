// How an item is shown, wherever it appears.

import { post } from "./api.js";
import { button, element } from "./dom.js";
import { change, read, toggle } from "./state.js";

const TOGGLES = { cart: "Cart", history: "Add to history", allow: "Shortlist", deny: "Hide" };

/** What /catalog has said of each id, or null for one that the model lacks. */
export const known = new Map();

export async function lookUp(ids, signal) {
  const missing = ids.filter((id) => !known.has(id));
  if (!missing.length) return;
  const { items } = await post("catalog", { items: missing }, signal);
  signal?.throwIfAborted();
  for (const id of missing) known.set(id, null);
  for (const entry of items) known.set(entry.item, entry);
}

export const title = (id) => known.get(id)?.name || id;

export const valuesOf = (cell = "") => cell.split("|").map((value) => value.trim());

export function tags(id) {
  const { users, blocked } = known.get(id) ?? {};
  return [
    users === 0 && element("span.tag.new", { title: "Nobody has chosen it yet" }, "New"),
    blocked && element("span.tag.blocked", { title: "The model never offers it" }, "Blocked"),
  ];
}

export function opener(id, ...children) {
  const onclick = () => change({ item: id });
  const node = button("open", { value: id, onclick }, ...children);
  return marked(node, read());
}

/** It puts the item into one of the state's sets, or takes it out. */
export function toggler(set, id) {
  const ariaLabel = `${TOGGLES[set]}: ${title(id)}`;
  const node = button(set, { value: id, ariaLabel, onclick: () => toggle(set, id) }, TOGGLES[set]);
  return marked(node, read());
}

function marked(node, state) {
  if (node.name === "open") node.ariaCurrent = String(state.item === node.value);
  else node.ariaPressed = String(state[node.name].includes(node.value));
  return node;
}

/** Buttons change in place, so that they keep the focus. */
export function markButtons(state) {
  const selector = ["open", ...Object.keys(TOGGLES)].map((name) => `button.${name}`).join();
  for (const node of document.querySelectorAll(selector)) marked(node, state);
}

/** "Drama" speaks for itself, but "12" and "yes" need the attribute's name. */
function fact(attribute, cell) {
  const text = valuesOf(cell).join(", ");
  return /^(?!true$|false$)\p{L}.{3}/iu.test(text) ? text : `${attribute}\u00a0${text}`;
}

export function itemRow(id, { before, tag, below, sets = ["cart"] } = {}) {
  const { name, attributes = {} } = known.get(id) ?? {};
  const facts = Object.entries(attributes).map(([attribute, cell]) => fact(attribute, cell));
  const what = opener(
    id,
    element("span.name", {}, title(id), tags(id), tag),
    element("span.facts", {}, [name && id, ...facts].filter(Boolean).join(" · ")),
    below,
  );
  return element("li", {}, before, what, sets.map((set) => toggler(set, id)));
}

/** The ids of an answer's items, once they have been looked up. */
export async function idsOf(answer, signal) {
  const ids = answer.items.map(({ item }) => item);
  await lookUp(ids, signal);
  return ids;
}

export const itemList = (ids) => element("ul.rows", {}, ids.map((id) => itemRow(id)));
