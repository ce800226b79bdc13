// The form that adds a rule on the catalogue's attributes, and the options of the list.

import { get } from "./api.js";
import { $, button, element, note, onTyping } from "./dom.js";
import { model } from "./model.js";
import { Panel } from "./panel.js";
import { change, read } from "./state.js";

// The fields that each kind of rule shows, and the set and the entry that it makes of them.
const KINDS = {
  only: { picks: true, entry: (name, value) => ["filters", `${name}=${value}`] },
  never: { picks: true, entry: (name, value) => ["filters", `${name}!=${value}`] },
  boost: { picks: true, amount: "by", entry: (name, v, by) => ["boost", `${name}=${v}:`, by] },
  cap: { amount: "at most", entry: (name, _, most) => ["max_per", `${name}=`, most] },
  from: { amount: "from", entry: (name, _, least) => ["filters", `${name}>=`, least] },
  to: { amount: "up to", entry: (name, _, most) => ["filters", `${name}<=`, most] },
};
const AMOUNTS = { boost: { value: 1, min: -10, step: "any" }, cap: { value: 2, min: 1, step: 1 } };

/** A rule with an amount takes the place of one that differs only in that. */
function add(value) {
  if (!$("amount").reportValidity()) return;
  const { entry } = KINDS[$("kind").value];
  const [set, start, amount = ""] = entry($("attribute").value, value, $("amount").value);
  const others = read()[set].filter((rule) => (amount ? !rule.startsWith(start) : rule !== start));
  change({ [set]: [...others, start + amount] });
  if ($("tabs").checkVisibility()) { // on a narrow screen, the form would push the list out of view
    $("rules").open = false;
    $("rules").firstElementChild.focus();
  }
}

async function loadValues(question, { rows, signal, more }) {
  const { values } = await get("values", { ...question, k: rows }, signal);
  const choices = values.map(({ value, items }) => {
    const count = element("small", { title: "Items with this value" }, `(${items.toLocaleString()})`);
    return button("choice", { value, onclick: () => add(value) }, value, " ", count);
  });
  if (!choices.length) return [note("No item has such a value.")];
  return [element("div.chips", {}, choices, values.length === rows && more("More"))];
}

const values = new Panel($("values"), loadValues, 12);

function showValues() {
  const isWanted = $("rules").open && $("attribute").value && KINDS[$("kind").value].picks;
  values.show(isWanted ? { attribute: $("attribute").value, q: $("value").value } : null);
}

function showKind() {
  const { picks, amount } = KINDS[$("kind").value];
  Object.assign($("value"), { hidden: !picks, required: !!picks });
  Object.assign($("amount"), { value: "", min: "", step: "any" }, AMOUNTS[$("kind").value]);
  $("amount").disabled = $("amount").parentElement.hidden = !amount;
  $("amount-label").textContent = amount;
  showValues();
}

export function resetRules() {
  $("attribute").replaceChildren(...model.attributes.map((name) => new Option(name, name)));
  $("rule").hidden = !model.attributes.length;
  $("no-attributes").hidden = !$("rule").hidden;
  showKind();
}

export function showOptions({ seen, popularity }) {
  $("seen").checked = seen ? seen === "true" : model.repeats;
  $("popularity").value = popularity || 0;
}

$("rules").ontoggle = showValues;
$("kind").onchange = showKind;
$("attribute").onchange = () => {
  $("value").value = "";
  showValues();
};
onTyping($("value"), showValues);
$("rule").onsubmit = () => add($("value").value.trim());
$("seen").onchange = ({ target: { checked } }) =>
  change({ seen: checked === model.repeats ? "" : String(checked) });
$("popularity").onchange = ({ target }) => change({ popularity: Number(target.value) || "" });
