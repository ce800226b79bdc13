// Ids and names are the user's data, so they only ever enter the page as text nodes.

const SOURCES = {
  model: "from what the model learned of this user",
  history: "with the basket folded in",
  popular: "by popularity, for want of a history",
};
const SHOWN = { list: 10, found: 8, history: 12, similar: 5 };
const TYPING_MS = 150;

const $ = (id) => document.getElementById(id);
const state = { token: "", users: 0, user: null, basket: new Map(), ranks: null, chosen: null };

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A JavaScript number would round a 64-bit id.
function idsAsText(key, value, context) {
  const isId = key === "item" || /^\d+$/.test(key);
  return isId && typeof value === "number" ? (context?.source ?? String(value)) : value;
}

async function ask(path, signal, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: {
      ...(body && { "Content-Type": "application/json" }),
      ...(state.token && { Authorization: `Bearer ${state.token}` }),
    },
    signal,
  });
  const text = await response.text();
  signal.throwIfAborted();
  if (response.ok) return JSON.parse(text, idsAsText);
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const message = isOurs ? JSON.parse(text).detail : `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

// A new run cancels the one before, so that a late answer cannot overwrite a newer one.
function latest(task) {
  let running;
  return async (...values) => {
    running?.abort();
    const { signal } = (running = new AbortController());
    $("error").hidden = true;
    try {
      await task(signal, ...values);
    } catch (error) {
      if (!signal.aborted) showError(error);
    }
  };
}

function showError({ status, message }) {
  if (status === 401) {
    $("explorer").hidden = true;
    $("sign-in").hidden = false;
    $("token").focus();
    if (!state.token) return;
    message = "That is not this server's token.";
  }
  $("error").textContent = status ? message : `The server cannot be reached. ${message}`;
  $("error").hidden = false;
}

const title = (entry) => entry.name || entry.item;
const label = (entry) => [title(entry), " ", element("small", {}, entry.name ? entry.item : "")];
const figure = (score) => (Math.abs(score) < 100 ? score.toPrecision(3) : score.toFixed());
const scoreOf = (entry) => element("small", { className: "score" }, figure(entry.score));
const asker = () => ({ user: state.user, history: [...state.basket.keys()] });
const note = (text) => element("li", { className: "soft" }, text);

function addButton(entry) {
  const onclick = () => changeBasket(() => state.basket.set(entry.item, entry));
  const ariaLabel = `Add ${title(entry)} to the basket`;
  const disabled = state.basket.has(entry.item);
  const properties = { className: "add", value: entry.item, ariaLabel, disabled, onclick };
  return element("button", properties, "Add");
}

function itemRow(entry, ...more) {
  const what = element("span", { className: "what" }, ...label(entry));
  return element("li", {}, what, ...more, addButton(entry));
}

function changeBasket(change) {
  change();
  const chips = [...state.basket.values()].map((entry) => {
    const onclick = () => changeBasket(() => state.basket.delete(entry.item));
    const remove = element("button", { ariaLabel: `Remove ${title(entry)}`, onclick }, "×");
    return element("li", {}, title(entry), remove);
  });
  $("basket").replaceChildren(...chips);
  $("clear").hidden = !chips.length;
  $("about-basket").hidden = chips.length > 0;
  for (const button of document.querySelectorAll(".add")) {
    button.disabled = state.basket.has(button.value);
  }
  showList();
}

function movement(item, rank) {
  const before = state.ranks?.get(item);
  if (!state.ranks || before === rank) return "";
  if (!before) return element("span", { className: "move" }, "new");
  const [className, arrow] = before > rank ? ["move", "▲"] : ["move down", "▼"];
  return element("span", { className }, `${arrow} ${Math.abs(before - rank)}`);
}

function because(reasons, source) {
  if (source === "popular") return "Many users have it";
  const names = reasons.items.slice(0, 2).map(title);
  return names.length ? `Because of ${names.join(" and ")}` : "No item of the history adds to it";
}

const showList = latest(async (signal) => {
  const who = asker();
  const { items, source } = await ask("recommend", signal, {
    ...who,
    k: SHOWN.list,
    seen: $("seen").checked,
    popularity: Number($("popularity").value),
    filters: $("filter").value.split(";").filter((rule) => rule.trim()),
  });
  const reasons = await Promise.all(
    items.map(({ item }) => ask("explain", signal, { ...who, item })),
  );
  const rows = items.map((entry, at) => {
    const why = element("small", { className: "why" }, because(reasons[at], source));
    const onclick = () => showDetail(entry, reasons[at], rows[at]);
    const what = element("button", { className: "what", onclick }, ...label(entry), why);
    const rank = element("small", { className: "rank" }, String(at + 1));
    const moved = movement(entry.item, at + 1);
    return element("li", {}, rank, what, moved, scoreOf(entry), addButton(entry));
  });
  state.ranks = new Map(items.map(({ item }, at) => [item, at + 1]));
  $("source").textContent = rows.length ? SOURCES[source] : "";
  $("list").replaceChildren(...(rows.length ? rows : [note("No item qualifies.")]));
  $("detail").hidden = !rows.length;
  const at = (state.ranks.get(state.chosen) ?? 1) - 1;
  if (rows.length) showDetail(items[at], reasons[at], rows[at]);
});

const showDetail = latest(async (signal, entry, reasons, row) => {
  state.chosen = entry.item;
  for (const each of $("list").children) each.classList.toggle("chosen", each === row);
  $("chosen").textContent = `${title(entry)}?`;
  const bars = reasons.items.map((reason) => {
    const bar = element("meter", { value: reason.score / reasons.items[0].score });
    const what = element("span", { className: "what" }, ...label(reason), bar);
    return element("li", {}, what, scoreOf(reason));
  });
  $("reasons").replaceChildren(...bars);
  $("method").textContent = `${reasons.exact ? "Exact" : "Approximate"}. ${reasons.method}`;
  $("similar").replaceChildren();
  const { items } = await ask("similar", signal, { item: entry.item, k: SHOWN.similar });
  $("similar").replaceChildren(...items.map((each) => itemRow(each, scoreOf(each))));
});

const showFound = latest(async (signal) => {
  const query = new URLSearchParams({ q: $("search").value, k: SHOWN.found });
  const { items } = await ask(`items?${query}`, signal);
  const rows = items.map((entry) => itemRow(entry));
  $("found").replaceChildren(...(rows.length ? rows : [note("Nothing matches.")]));
});

const showUser = latest(async (signal) => {
  state.user = $("user").value.trim() || null;
  state.ranks = state.chosen = null;
  showList();
  $("history").replaceChildren();
  $("about-user").textContent = "";
  if (!state.user) return;
  try {
    const { items, total } = await ask("history", signal, { user: state.user, k: SHOWN.history });
    const part = total > items.length ? `, of which ${items.length} are shown` : "";
    $("about-user").textContent = `Has ${total.toLocaleString()} item${total > 1 ? "s" : ""}${part}:`;
    $("history").replaceChildren(...items.map((entry) => element("li", {}, title(entry))));
  } catch (error) {
    if (error.status !== 404) throw error;
    $("about-user").textContent = "The model does not know this user.";
  }
});

const pickAtRandom = latest(async (signal) => {
  const offset = Math.floor(Math.random() * state.users);
  const { users } = await ask(`users?k=1&offset=${offset}`, signal);
  $("user").value = users[0] ?? "";
  showUser();
});

const start = latest(async (signal) => {
  const about = await ask("model", signal);
  state.users = about.users;
  const sizes = ["users", "items", "pairs"].map((each) => `${about[each].toLocaleString()} ${each}`);
  $("model").textContent = [about.model, ...sizes].join(" · ");
  $("seen").checked = about.repeats;
  $("filter").hidden = !about.attributes.length;
  $("filter").placeholder = `Filter by ${about.attributes.join(", ")}: NAME=VALUE; NAME<NUMBER`;
  $("sign-in").hidden = true;
  $("explorer").hidden = false;
  showFound();
  showUser();
});

let typing;
$("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(showFound, TYPING_MS);
};
$("random").onclick = () => pickAtRandom();
$("clear").onclick = () => changeBasket(() => state.basket.clear());
$("options").onchange = () => showList();
$("pick").onsubmit = () => showUser();
$("sign-in").onsubmit = () => {
  state.token = $("token").value.trim();
  start();
};
document.addEventListener("submit", (event) => event.preventDefault());
start();
