// This module has the components that pages share.

import { byID, h, svg, update } from "./dom.js";

/** @import {Child} from "./dom.js" */

const icons = {
  box: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  open: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
  play: "M7 4.5v15l12-7.5z",
  plus: "M12 5v14M5 12h14",
  rebuild: "M20 12a8 8 0 1 1-2.6-5.9L20 8.5M20 4v4.5h-4.5",
  stop: "M6 6h12v12H6z",
  sun: "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5M17.5 17.5L19 19M5 19l1.5-1.5M17.5 6.5L19 5",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

/** @typedef {keyof typeof icons} Icon */

/** @param {Icon} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icons[name] }));
}

/**
 * @param {string} title
 * @param {Child} subtitle
 * @param {Child[]} actions
 */
export function heading(title, subtitle, ...actions) {
  document.title = `${title} · Warren`;
  return h("div", { class: "heading" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, subtitle)),
    h("div", { class: "actions" }, ...actions));
}

/**
 * @param {string} title
 * @param {Child} action
 * @param {Child[]} children
 */
export function section(title, action, ...children) {
  return h("section", { "data-key": title, "aria-label": title }, h("div", { class: "bar" }, h("h2", {}, title), action), ...children);
}

/**
 * @param {string[]} columns
 * @param {{key: string, cells: Child[]}[]} rows
 */
export function table(columns, rows) {
  return h("div", { class: "card scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map((name) => (name ? h("th", { scope: "col" }, name) : h("td"))))),
    h("tbody", {}, rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map((cell) => h("td", {}, cell)))))));
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return h("div", { class: "card empty" }, icon("box"), h("h3", {}, title), ...advice.map((line) => h("p", { class: "muted" }, line)));
}

/** @param {Child} text */
export function note(text) {
  return text && h("small", { class: "muted" }, text);
}

/**
 * @param {string} text
 * @param {string} tone is good, info, busy, bad or plain.
 */
export function badge(text, tone) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {string} name */
export function avatar(name) {
  const hue = [...name].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % 5;
  return h("span", { class: `avatar hue${hue}`, "aria-hidden": "true" }, [...name][0]?.toUpperCase());
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {unknown} error */
export function problem(error) {
  return h("p", { class: "problem", role: "alert" }, messageOf(error));
}

/**
 * Shows a message for a few seconds, or an error until it is dismissed.
 * @param {unknown} message
 */
export function notify(message) {
  const failed = message instanceof Error;
  const notice = h("div", { class: failed ? "notice problem" : "notice" }, messageOf(message));
  if (failed) {
    notice.append(h("button", { onclick: () => notice.remove() }, "Dismiss"));
  } else {
    setTimeout(() => notice.remove(), 4000);
  }
  byID("notices").replaceChildren(notice);
}

/** @param {string} text */
export function command(text) {
  /** @param {Event} event */
  async function copy({ currentTarget }) {
    const code = /** @type {HTMLElement} */ (currentTarget).previousSibling;
    try {
      await navigator.clipboard.writeText(text);
      notify("Copied.");
    } catch {
      getSelection()?.selectAllChildren(/** @type {Node} */ (code));
      notify("The browser keeps its clipboard from this page. The command is selected for you to copy.");
    }
  }
  return h("span", { class: "command" }, h("code", {}, text), h("button", { type: "button", class: "quiet", "aria-label": `Copy ${text}`, onclick: copy }, icon("copy")));
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  return h("label", { class: "field" }, h("span", {}, label), control, note(hint));
}

/**
 * @param {string} label
 * @param {HTMLInputElement} box
 */
export function checkbox(label, box) {
  return h("label", { class: "choice" }, box, label);
}

/** @param {string[]} items */
export function bullets(items) {
  return h("ul", { class: "lines" }, items.map((item) => h("li", {}, item)));
}

/**
 * Returns a form that ignores a submit while another is running, and shows any error.
 * @param {Child[]} fields
 * @param {Child[]} buttons
 * @param {(choice: string | undefined) => Promise<void>} submit gets the value of the button.
 */
export function form(fields, buttons, submit) {
  const alert = h("div");
  const element = h("form", { class: "form" }, ...fields, alert, h("div", { class: "actions" }, ...buttons));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    update(alert);
    await submit(event.submitter?.getAttribute("value") ?? undefined).catch((error) => update(alert, problem(error)));
    element.ariaBusy = null;
  };
  return element;
}

/**
 * Shows a form in a modal dialog, until it is submitted or cancelled.
 * @param {string} title
 * @param {Parameters<typeof form>} parts
 */
export function dialog(title, ...[fields, buttons, submit]) {
  const element = h("dialog", { "aria-label": title }, h("h2", {}, title));
  const cancel = h("button", { type: "button", onclick: () => element.close() }, "Cancel");
  element.append(form(fields, [...buttons, cancel], async (choice) => {
    await submit(choice).catch((error) => {
      if (element.open) throw error;
      notify(error);
    });
    element.close();
  }));
  element.onclose = () => element.remove();
  document.body.append(element);
  element.showModal();
}
