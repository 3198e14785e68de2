// Builds elements. Text only ever becomes a text node, so nothing from a topic or a table is read as markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | EventListener>} Attributes */

/** @param {(Child | Child[])[]} children */
const nodes = (children) => children.flat().filter((child) => typeof child === "string" || child instanceof Node);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] a function listens to the event of that name
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Element} parent @param {...(Child | Child[])} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/** Leaves equal text alone, which keeps a selection and spares a layout. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Returns a function that fills parent anew only when its data has changed, so that focus stays where it is.
 * @template Data
 * @param {Element} parent
 * @param {(data: Data) => Child | Child[]} draw
 * @returns {(data: Data) => void}
 */
export function redrawing(parent, draw) {
  let drawn = "";
  return (data) => {
    const key = JSON.stringify(data);
    if (key !== drawn) fill(parent, draw(data));
    drawn = key;
  };
}

/** @param {string} selector of a part of index.html */
export const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
