// What the page is asked to show. It lives in the address after the "#", which browsers never send,
// so a reload, the back button and a shared link all work, and no log gets a user's id.

const TEXTS = ["user", "item", "q", "new", "seen", "popularity", "prospects", "tab"];
export const ITEM_SETS = ["cart", "history", "allow", "deny"];
export const RULE_SETS = ["filters", "max_per", "boost"];

let listener = () => {};

export function read() {
  const query = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([
    ...TEXTS.map((name) => [name, query.get(name) ?? ""]),
    ...[...ITEM_SETS, ...RULE_SETS].map((name) => [name, [...new Set(query.getAll(name))]]),
  ]);
}

/** A `passing` change, such as a typed letter, is no step for the back button. */
export function change(changes, { passing = false } = {}) {
  const entries = Object.entries({ ...read(), ...changes }).flatMap(([name, values]) =>
    [values].flat().map((value) => [name, value]),
  );
  const hash = `#${new URLSearchParams(entries.filter(([, value]) => value !== ""))}`;
  if (hash !== (location.hash || "#")) {
    history[passing ? "replaceState" : "pushState"](null, "", hash);
  }
  listener();
}

export function toggle(set, value) {
  const values = read()[set];
  change({ [set]: values.includes(value) ? values.filter((v) => v !== value) : [...values, value] });
}

export function onChange(show) {
  listener = show;
  addEventListener("popstate", show);
}

/** "brand=Acme:0.5" is ["brand=Acme", 0.5]. */
export function splitAmount(text, mark) {
  const at = text.lastIndexOf(mark);
  return [text.slice(0, at), Number(text.slice(at + 1))];
}

// The rest turns the state into fields of the API.

const given = (fields) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => Object.keys(value).length));

export const asker = ({ user, history, cart }) => ({ ...given({ history, cart }), user });

export function itemRules({ allow, deny, filters, max_per, boost }) {
  const amounts = (texts, mark) => Object.fromEntries(texts.map((t) => splitAmount(t, mark)));
  return given({ allow, deny, filters, max_per: amounts(max_per, "="), boost: amounts(boost, ":") });
}

export const listRules = (state) => ({
  ...itemRules(state),
  ...(state.seen && { seen: state.seen === "true" }),
  ...(Number(state.popularity) && { popularity: Number(state.popularity) }),
});
