// Ids and names are the shop's data, so they only ever enter the page as text nodes.

export const $ = (id) => document.getElementById(id);

/** "li.row.new" is an `li` with two classes. Children that are false or empty are left out. */
export function element(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** `action` is its class, and tells `focusKeeper` which buttons are alike. */
export function button(action, properties, ...children) {
  return element(`button.${action}`, { type: "button", name: action, ...properties }, ...children);
}

export const note = (...text) => element("p.note", {}, ...text);

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Call it before the children of `node` are replaced, and call the result afterwards. The focus
 * goes to the button that has taken the place of the one that had it, and waits on `node` meanwhile.
 */
export function focusKeeper(node) {
  const active = document.activeElement;
  if (!node.contains(active) || !active.name) return () => {};
  const alike = () => [...node.querySelectorAll(`[name="${active.name}"]`)];
  const place = alike().indexOf(active);
  node.tabIndex = -1;
  node.focus({ preventScroll: true });
  return () => {
    if (document.activeElement !== node) return;
    (alike()[place] ?? alike().at(-1))?.focus({ preventScroll: true });
  };
}

/** It calls `action` once the typing in `input` pauses. */
export function onTyping(input, action) {
  let timer;
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(action, 150);
  };
}
