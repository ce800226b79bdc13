// A part of the page that shows the answer to one question, or that it is loading, or why it failed.
// It never shows the answer to another question, or an answer of another model.

import { button, element, focusKeeper } from "./dom.js";
import { checkModel } from "./model.js";

const MOST_ROWS = 10000; // the server's limit

const panels = [];

/** The next `show` of each panel asks again. */
export function resetPanels() {
  for (const panel of panels) panel.reset();
}

export class Panel {
  #node; #load; #firstRows; #key; #running;

  /**
   * `load(question, { rows, signal, more })` gives the nodes to show, for up to `rows` rows.
   * `more(label, rows)` makes a button that loads again with more of them.
   */
  constructor(node, load, firstRows = 10) {
    [this.#node, this.#load, this.#firstRows] = [node, load, firstRows];
    panels.push(this);
  }

  reset() {
    this.#running?.abort();
    this.#key = null;
  }

  /** With null, it shows nothing. */
  show(question) {
    const key = JSON.stringify(question);
    if (key === this.#key) return;
    this.reset();
    this.#key = key;
    if (question) this.#run(question, this.#firstRows);
    else this.#settle([]);
  }

  async #run(question, rows, keepsRows = false) {
    this.#running?.abort();
    const { signal } = (this.#running = new AbortController());
    const [node, restoreFocus] = [this.#node, focusKeeper(this.#node)];
    node.ariaBusy = "true";
    if (!keepsRows) {
      node.style.minHeight = `${node.offsetHeight}px`; // so that the page does not jump
      node.replaceChildren(element("p.loading", { role: "status" }, "Loading…"));
    }
    const more = (label = "Show more", next = 2 * rows) => {
      const onclick = () => this.#run(question, Math.min(next, MOST_ROWS), true);
      return rows < MOST_ROWS && button("more", { onclick }, label);
    };
    let children, hasFailed;
    try {
      children = await this.#load(question, { rows, signal, more });
      await checkModel(signal);
    } catch ({ message }) {
      hasFailed = true;
      const retry = button("retry", { onclick: () => this.#run(question, rows) }, "Try again");
      children = [element("div.error", { role: "alert" }, element("span", {}, message), retry)];
    }
    if (signal.aborted) return;
    this.#settle(children, hasFailed);
    restoreFocus();
  }

  #settle(children, keepsHeight = false) {
    this.#node.ariaBusy = "false";
    if (!keepsHeight) this.#node.style.minHeight = "";
    this.#node.replaceChildren(...children.filter(Boolean));
  }
}
