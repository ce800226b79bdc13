// The opened item: its attributes, why it suits the user, items like it, and its audience.

import { post } from "./api.js";
import { $, button, counted, element, note } from "./dom.js";
import { idsOf, itemList, known, lookUp, tags, title, toggler, valuesOf } from "./items.js";
import { Panel } from "./panel.js";
import { allReasons } from "./reasons.js";
import { ITEM_SETS, asker, change, itemRules } from "./state.js";
import { chooseUser } from "./user.js";

const MISSING = "The model has no such item.";

async function loadFacts({ item }, { signal }) {
  await lookUp([item], signal);
  if (!known.get(item)) return [element("h2", {}, item), element("p.note.missing", {}, MISSING)];
  const { users, attributes } = known.get(item);
  const cells = Object.entries(attributes).map(([name, cell]) => [name, valuesOf(cell).join(", ")]);
  const facts = [["id", item], ["chosen by", counted(users, "user")], ...cells];
  const lines = facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);
  return [
    element("h2", {}, title(item), tags(item)),
    element("dl", {}, lines),
    element("div.actions", {}, ITEM_SETS.map((set) => toggler(set, item))),
  ];
}

async function loadSimilar(question, { rows, signal, more }) {
  const ids = await idsOf(await post("similar", { ...question, k: rows }, signal), signal);
  return ids.length ? [itemList(ids), ids.length === rows && more()] : [note("No item qualifies.")];
}

async function loadAudience(question, { rows, signal, more }) {
  await lookUp([question.item], signal);
  if (known.get(question.item)?.blocked) return [note("A blocked item has no audience.")];
  const { users } = await post("audience", { ...question, k: rows }, signal);
  const choices = users.map(({ user }) =>
    button("choice", { value: user, onclick: () => chooseUser(user) }, user),
  );
  return [
    note(users.length ? "The users most likely to want it, the likeliest first." : "Nobody."),
    element("div.chips", {}, choices, users.length === rows && more("More")),
  ];
}

const facts = new Panel($("facts"), loadFacts);
const reasons = new Panel($("reasons"), allReasons);
const similar = new Panel($("similar"), loadSimilar, 4);
const audience = new Panel($("audience"), loadAudience, 12);
let shown = "";
let openedBy = null;

/** The focus goes to the item as it opens, and back when it closes. */
function moveFocus(item) {
  if (item === shown) return;
  if (!$("item").contains(document.activeElement)) openedBy = document.activeElement;
  (item ? $("item") : openedBy)?.focus({ preventScroll: true });
  $("item").scrollTop = 0;
  shown = item;
}

export function showItem(state) {
  const [{ item }, rules] = [state, itemRules(state)];
  document.body.classList.toggle("has-item", !!item);
  moveFocus(item);
  facts.show(item ? { item } : null);
  reasons.show(item ? { item, asker: asker(state), boost: rules.boost } : null);
  similar.show(item ? { item, ...rules } : null);
  audience.show(item ? { item, ...(state.prospects && { seen: false }) } : null);
  $("prospects").checked = !!state.prospects;
}

$("close").onclick = () => change({ item: "" });
$("prospects").onchange = ({ target }) => change({ prospects: target.checked ? "true" : "" });
$("item").onkeydown = ({ key }) => key === "Escape" && $("close").click();
