// This module builds and updates elements. A string always becomes text, and never markup.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/** A link leads within the console, to a web page, or to one of the editors in editors.js. */
const safeLink = /^(#|(https?|vscode|cursor|zed|jetbrains-gateway):\/\/)/;

const handlers = /** @type {const} */ (["onclick", "oninput", "onsubmit"]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      Object.assign(element, { [name]: value });
    } else if (value !== undefined && value !== false && (name !== "href" || safeLink.test(String(value)))) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flat().flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(child) : child));
}

/**
 * Replaces an element's children. An existing child with the same tag and data-key is
 * patched in place, so that focus, selection and typed text survive the update.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, nodes(children));
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    (focused.isConnected ? focused : parent.closest("main"))?.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function reconcile(parent, wanted) {
  /** @param {Node} node */
  const keyOf = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
  /** @type {Map<string, ChildNode[]>} */
  const unmatched = new Map();
  for (const node of parent.childNodes) {
    unmatched.set(keyOf(node), [...(unmatched.get(keyOf(node)) ?? []), node]);
  }
  const kept = wanted.map((node) => {
    const old = unmatched.get(keyOf(node))?.shift();
    return old ? patch(old, node) : node;
  });
  [...unmatched.values()].flat().forEach((node) => node.remove());
  kept.forEach((node, i) => node === parent.childNodes[i] || parent.insertBefore(node, parent.childNodes[i] ?? null));
}

/**
 * @param {Node} old
 * @param {Node} model
 */
function patch(old, model) {
  if (old.nodeValue !== model.nodeValue) old.nodeValue = model.nodeValue;
  if (old instanceof HTMLElement && model instanceof HTMLElement) {
    for (const name of handlers) Object.assign(old, { [name]: model[name] });
  }
  if (old instanceof Element && model instanceof Element) {
    for (const name of old.getAttributeNames()) {
      if (!model.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of model.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    reconcile(old, [...model.childNodes]);
  }
  return old;
}

/** @param {string} id */
export function byID(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
