// Why an item is offered: the model's reasons, and the boosts that were asked for.

import { post } from "./api.js";
import { element, note } from "./dom.js";
import { known, lookUp, opener, title, valuesOf } from "./items.js";

const NO_REASON = "Nothing in particular speaks for it";

const explain = async (asker, item, signal) =>
  (await post("explain", { ...asker, item, k: 1 }, signal)).reasons;

export function boostsOf(item, boost = {}) {
  const { attributes = {} } = known.get(item) ?? {};
  const own = Object.entries(attributes).flatMap(([name, cell]) =>
    valuesOf(cell).map((value) => `${name}=${value}`.toLowerCase()),
  );
  const met = Object.keys(boost).filter((rule) => boost[rule] > 0 && own.includes(rule.toLowerCase()));
  return met.map((rule) => `Boosted: ${rule.replace("=", " is ")}`);
}

/** A line that fills itself in, so that the list need not wait for it. */
export function mainReason(asker, item, signal) {
  const line = element("span.why", {}, "…");
  explain(asker, item, signal).then(
    ([first]) => (line.textContent = first?.text ?? NO_REASON),
    ({ message }) => (line.textContent = `The reason did not load. ${message}`),
  );
  return line;
}

function reasonRow({ text, share, items }) {
  const bar = element("span.bar", {}, element("span"));
  bar.firstChild.style.width = `${100 * share}%`;
  const size = element("span.share", {}, bar, `${Math.round(100 * share)}%`);
  const links = items.map((id) => element("span.chip", {}, opener(id, title(id))));
  return element("li", {}, element("p", {}, text), size, element("div.chips", {}, links));
}

export async function allReasons({ asker, item, boost }, { signal }) {
  const reasons = await explain(asker, item, signal);
  await lookUp([item, ...reasons.flatMap(({ items }) => items)], signal);
  const boosts = boostsOf(item, boost).map((text) => element("li", {}, element("p", {}, text)));
  const legend = "The bars are estimated shares of what lifts it above an average item.";
  return [
    element("ul.reasons", {}, boosts, reasons.map(reasonRow)),
    note(reasons.length ? legend : `${NO_REASON} in the model.`),
  ];
}
