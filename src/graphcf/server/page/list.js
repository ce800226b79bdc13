// The recommended list, and how it moved with the last change.

import { post } from "./api.js";
import { $, counted, element, note } from "./dom.js";
import { idsOf, itemRow } from "./items.js";
import { Panel } from "./panel.js";
import { boostsOf, mainReason } from "./reasons.js";
import { asker, listRules } from "./state.js";

const LONGEST = 80; // each row asks for its reasons

/** The question and the ids of the list that was last shown. */
let last = null;

function basis(source, { user, cart, history }) {
  if (source === "popular") {
    return `${user ? "The model has no history of this user" : "For a new visitor"}: what is popular now.`;
  }
  const parts = [user && `user ${user}`, history && "the added history", cart && "the cart"];
  return `For ${new Intl.ListFormat("en").format(parts.filter(Boolean))}.`;
}

function movement(earlier, id, place) {
  const before = earlier ? earlier.indexOf(id) : place;
  if (before === place) return null;
  if (before < 0) return element("span.move", { title: "It was not in the list before" }, "in");
  const [selector, arrow] = before > place ? ["span.move", "▲"] : ["span.move.down", "▼"];
  return element(selector, { title: `It was number ${before + 1}` }, arrow + Math.abs(before - place));
}

async function load(question, { rows, signal, more }) {
  const { who, rules } = question;
  const answer = await post("recommend", { ...who, ...rules, k: rows }, signal);
  const ids = await idsOf(answer, signal);
  const isChange = last && last.question !== question && last.question.who.user === who.user;
  const earlier = isChange ? last.ids : null;
  last = { question, ids };
  const entries = ids.map((id, at) => {
    const before = element("span.rank", {}, String(at + 1), movement(earlier, id, at));
    const title = boostsOf(id, rules.boost).join("\n");
    const tag = title && element("span.tag.boosted", { title }, "Boosted");
    return itemRow(id, { before, tag, below: mainReason(who, id, signal), sets: ["cart", "deny"] });
  });
  const hasMoved = earlier && ids.some((id, at) => id !== earlier[at]);
  const shortfall = ids.length ? `The rules leave only ${counted(ids.length, "item")}.` : "";
  return [
    note(basis(answer.source, who), hasMoved && " Marks show what your last change moved."),
    element("ol.rows", {}, entries),
    ids.length < rows ? note(shortfall || "No item qualifies.") : rows < LONGEST && more(),
  ];
}

const list = new Panel($("list"), load);

export const resetList = () => (last = null);

export function showList(state) {
  const [who, rules] = [asker(state), listRules(state)];
  $("request").textContent = `POST /recommend\n${JSON.stringify({ ...who, ...rules })}`;
  list.show({ who, rules });
}
