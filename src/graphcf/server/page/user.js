// Whose list it is, and their stored history.

import { get, post } from "./api.js";
import { $, counted, note } from "./dom.js";
import { idsOf, itemList } from "./items.js";
import { model } from "./model.js";
import { Panel } from "./panel.js";
import { change } from "./state.js";

async function load({ user }, { rows, signal, more }) {
  if (!user) return [note("Give a user's id to see their history.")];
  try {
    const answer = await post("history", { user, k: rows }, signal);
    const { total } = answer;
    return [
      note(counted(total, "item"), model.newest_event && ", the latest first"),
      itemList(await idsOf(answer, signal)),
      total > rows && more(`Show all ${total.toLocaleString()}`, total),
    ];
  } catch (error) {
    if (error.status !== 404) throw error;
    return [note("The model does not know this user.")];
  }
}

async function pickAtRandom(_, { signal }) {
  const offset = Math.floor(Math.random() * model.users);
  const { users } = await get("users", { k: 1, offset }, signal);
  chooseUser(users[0] ?? "");
  return [];
}

const history = new Panel($("history"), load, 5);
const picking = new Panel($("picking"), pickAtRandom);
let shown;

export const chooseUser = (user) => change({ user, item: "", tab: "" });

export function showUser({ user }) {
  if (user !== shown) {
    $("user").value = shown = user;
    picking.show(null);
  }
  history.show({ user });
}

$("pick").onsubmit = () => chooseUser($("user").value.trim());
$("random").onclick = ({ timeStamp }) => picking.show({ timeStamp });
