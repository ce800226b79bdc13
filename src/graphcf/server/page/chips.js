// The cart and the rules in force, above the list. Each can be taken away again.

import { $, button, element, focusKeeper, note } from "./dom.js";
import { known, lookUp, opener, title } from "./items.js";
import { ITEM_SETS, RULE_SETS, change, read, splitAmount, toggle } from "./state.js";

const GROUPS = {
  cart: "In the cart",
  history: "Added to the history",
  allow: "Only the shortlist",
  deny: "Hidden",
  filters: "Filters",
  max_per: "Caps",
  boost: "Boosts",
};
const SIGNS = { "!=": " is not ", ">=": " from ", "<=": " up to ", "=": " is " };

const plain = (rule) => rule.replace(/!=|>=|<=|=/, (sign) => SIGNS[sign]);

function ruleInWords(set, rule) {
  const [what, amount] = splitAmount(rule, set === "boost" ? ":" : "=");
  if (set === "max_per") return `at most ${amount} per ${what}`;
  return set === "boost" ? `${plain(what)}: ${amount > 0 ? "+" : ""}${amount}` : plain(rule);
}

function chip(set, value) {
  const isItem = ITEM_SETS.includes(set);
  const lacking = known.get(value) === null ? " (not in the model)" : "";
  const text = isItem ? title(value) + lacking : ruleInWords(set, value);
  const onclick = () => toggle(set, value);
  const remove = button("remove", { ariaLabel: `Remove ${text}`, onclick }, "×");
  return element("span.chip", {}, isItem ? opener(value, text) : element("span", {}, text), remove);
}

function draw() {
  const [state, restoreFocus] = [read(), focusKeeper($("chips"))];
  const groups = Object.entries(GROUPS).filter(([set]) => state[set].length);
  const rows = groups.map(([set, label]) =>
    element("div.chips", {}, element("b", {}, label), state[set].map((value) => chip(set, value))),
  );
  const hint = note("Put items in the cart, hide some or add a rule, and see the list change.");
  $("chips").replaceChildren(...(rows.length ? rows : [hint]));
  $("clear").hidden = !rows.length;
  restoreFocus();
}

export function showChips(state) {
  draw();
  const unnamed = ITEM_SETS.flatMap((set) => state[set]).filter((id) => !known.has(id));
  if (unnamed.length) lookUp(unnamed).then(draw, () => {}); // failing that, the ids will do
}

$("clear").onclick = () => {
  $("chips").focus();
  change(Object.fromEntries([...ITEM_SETS, ...RULE_SETS].map((set) => [set, []])));
};
