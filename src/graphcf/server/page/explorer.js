// Starts the page, and shows each of its parts the state whenever that or the model changes.

import { access, signIn } from "./api.js";
import { showChips } from "./chips.js";
import { $ } from "./dom.js";
import { showItem } from "./item.js";
import { known, markButtons } from "./items.js";
import { resetList, showList } from "./list.js";
import { checkModel, forgetModel, model, onNewModel, summary } from "./model.js";
import { Panel, resetPanels } from "./panel.js";
import { resetRules, showOptions } from "./rules.js";
import { showSearch } from "./search.js";
import { change, onChange, read } from "./state.js";
import { showUser } from "./user.js";

const CHECK_SECONDS = 5;

const starting = new Panel($("starting"), async () => []); // a panel asks for the model

function showTabs({ tab, cart }) {
  document.body.dataset.tab = tab;
  for (const each of $("tabs").children) each.ariaCurrent = String(each.value === tab);
  $("in-cart").textContent = cart.length ? `${cart.length} in cart` : "";
}

function show() {
  if (!model) return;
  const state = read();
  const parts = [showTabs, showUser, showSearch, showOptions, showChips, showList, showItem];
  for (const part of [...parts, markButtons]) part(state);
}

function startOver(isReplaced) {
  resetPanels();
  resetList();
  known.clear();
  starting.show(null);
  $("model").textContent = summary();
  $("replaced").hidden = !isReplaced;
  $("sign-in").hidden = true;
  $("explorer").hidden = false;
  resetRules();
  show();
}

function askForToken({ detail: wasSent }) {
  resetPanels();
  starting.show(null);
  $("explorer").hidden = true;
  $("sign-in").hidden = false;
  $("wrong-token").hidden = !wasSent;
  $("token").focus();
}

function watchModel() {
  if (document.hidden || $("explorer").hidden) return;
  $("model").textContent = summary();
  checkModel().catch(() => {}); // the next question will show the fault
}

let beganOnButton = false;

// The second click of a double click would press or select whatever has moved under the pointer.
function dropSecondClick(event) {
  if (event.detail < 2) beganOnButton = !!event.target.closest("button");
  if (event.detail < 2 || !beganOnButton) return;
  event.stopPropagation();
  event.preventDefault();
}

onChange(show);
onNewModel(startOver);
access.addEventListener("unauthorized", askForToken);
for (const type of ["mousedown", "click"]) addEventListener(type, dropSecondClick, { capture: true });
addEventListener("submit", (event) => event.preventDefault());
setInterval(watchModel, 1000 * CHECK_SECONDS);
for (const tab of $("tabs").children) tab.onclick = () => change({ tab: tab.value });
$("dismiss").onclick = () => ($("replaced").hidden = true);
$("sign-in").onsubmit = () => {
  signIn($("token").value.trim());
  forgetModel();
  starting.reset();
  starting.show({});
};
starting.show({});
