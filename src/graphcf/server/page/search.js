// Searching the catalogue.

import { get } from "./api.js";
import { $, note, onTyping } from "./dom.js";
import { idsOf, itemList } from "./items.js";
import { model } from "./model.js";
import { Panel } from "./panel.js";
import { change } from "./state.js";

async function load(question, { rows, signal, more }) {
  const ids = await idsOf(await get("items", { ...question, k: rows }, signal), signal);
  return ids.length ? [itemList(ids), ids.length === rows && more()] : [note("Nothing matches.")];
}

const found = new Panel($("found"), load, 6);
let shown;

export function showSearch(state) {
  if (state.q !== shown) $("search").value = shown = state.q;
  $("new-only").checked = !!state.new;
  $("new-only").parentElement.hidden = !model.new_items && !state.new;
  found.show({ q: state.q.trim(), new: !!state.new });
}

onTyping($("search"), () => change({ q: $("search").value }, { passing: true }));
$("new-only").onchange = ({ target }) => change({ new: target.checked ? "true" : "" });
