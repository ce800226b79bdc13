// The model that the server has, and noticing when it is replaced.

import { get } from "./api.js";
import { counted } from "./dom.js";

const AGES = [["day", 86400], ["hour", 3600], ["minute", 60]];

/** The answer of /model. */
export let model = null;

let listener = () => {};

export const forgetModel = () => (model = null);

export const onNewModel = (startOver) => (listener = startOver);

export async function checkModel(signal) {
  const latest = await get("model", {}, signal);
  if (latest.sha256 === model?.sha256) return;
  const isReplaced = model !== null;
  model = latest;
  listener(isReplaced);
}

function ago(moment) {
  const seconds = Date.now() / 1000 - moment;
  const [unit, length] = AGES.find(([, each]) => seconds >= each) ?? [];
  return unit ? `${counted(Math.floor(seconds / length), unit)} ago` : "just now";
}

export function summary() {
  const day = (moment) => new Date(1000 * moment).toISOString().slice(0, 10);
  return [
    counted(model.users, "user"),
    counted(model.items, "item"),
    model.new_items && counted(model.new_items, "new item"),
    model.newest_event && `events to ${day(model.newest_event)}`,
    `${model.model} model, saved ${ago(model.written)}`,
  ].filter(Boolean).join(" · ");
}
