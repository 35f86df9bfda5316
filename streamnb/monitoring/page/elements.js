// Builds the page's elements and puts them in place. Words from users' events only ever enter as text nodes.

// These characters reorder the text after them, and are invisible.
const DIRECTION_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;
const QUOTATION = /("(?:[^"\\]|\\.)*")/;

export const byId = (id) => document.getElementById(id);

export function element(tag, { share, ...properties }, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  if (share !== undefined) node.style.setProperty("--share", share);
  node.append(...children.flat());
  return node;
}

const spelledOut = (text) => text.replace(DIRECTION_CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16)}`);

/** A user's word, isolated so that right-to-left text cannot reorder its neighbours. */
export const word = (text) => element("bdi", {}, spelledOut(text));

/** A message in English, with each user's value that it quotes isolated. */
export const message = (text) =>
  text.split(QUOTATION).flatMap((part, at) => (at % 2 ? ['"', word(part.slice(1, -1)), '"'] : spelledOut(part)));

export const small = (...children) => element("small", {}, ...children);
export const bar = (share) => element("span", { className: "bar", share });
export const empty = (text) => element("p", { className: "empty" }, text);
export const row = (...cells) => element("tr", {}, cells.map((cell) => element("td", {}, cell)));
export const table = (rows) => element("table", {}, rows);
export const facts = (pairs) => table(pairs.map(([name, value]) => row(small(name), value)));

export const figure = (name, value, note, className = "") =>
  element("div", { className }, element("dt", {}, name), element("dd", { className: "value" }, value),
    element("dd", {}, note));

/** Make a node's children equal to these, and leave alone each that already is, with any selection in it. */
export function update(node, ...children) {
  const wanted = [...element("div", {}, ...children).childNodes];
  const present = [...node.childNodes];
  if (wanted.length !== present.length) return node.replaceChildren(...wanted);
  wanted.forEach((child, at) => child.isEqualNode(present[at]) || present[at].replaceWith(child));
}

let pressed = null; // where a selection that is being dragged began
addEventListener("pointerdown", ({ target, button }) => (pressed = button === 0 ? target : null));
for (const event of ["pointerup", "pointercancel", "blur"]) addEventListener(event, () => (pressed = null));

/** Fill a card, unless the reader is selecting text in it. It then says that it is paused. */
export function show(id, ...children) {
  const [card, selection] = [byId(id), getSelection()];
  const isSelected = !selection.isCollapsed && selection.containsNode(card, true) && card.hasChildNodes();
  card.classList.toggle("paused", isSelected);
  if (!isSelected && !card.contains(pressed)) update(card, ...children);
}

/** The first few items, or all if the reader has asked. The line under the card says how many of `total` that is. */
export function firstFew(id, items, { few, total = items.length, noun }) {
  const line = byId(`${id}-left-out`);
  const [text, button] = line.children;
  const isOpen = button.ariaExpanded === "true";
  const shown = isOpen ? items : items.slice(0, few);
  line.hidden = total <= few;
  const share = shown.length < total ? `${shown.length} of ${total.toLocaleString("en")}` : `all ${total}`;
  update(text, `Showing ${share} ${noun}.`);
  update(button, isOpen ? "Show fewer" : items.length < total ? `Show ${items.length}` : "Show all");
  return shown;
}
