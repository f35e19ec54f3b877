// This module keeps a page up to date with the API, and pages through lists.

import { nextToken } from "./api.js";
import { h, update } from "./dom.js";
import { problem } from "./widgets.js";

/**
 * A PageContext is what a page gets when it is shown. Its signal aborts when the user leaves.
 * @typedef {{root: HTMLElement, me: Caller, signal: AbortSignal}} PageContext
 */

/**
 * Renders what load returns, and reloads it after each interval while the tab is visible.
 * After a failure the last data stay on the page. It returns a function that reloads at once.
 * @template T
 * @param {PageContext} context
 * @param {() => Promise<T>} load
 * @param {(data: T) => import("./dom.js").Child} render
 */
export function autoRefresh({ root, signal }, load, render, interval = 2000) {
  const alert = h("div");
  const body = h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"));
  root.append(alert, body);
  let latest = 0;
  let timer = 0;
  async function refresh() {
    if (signal.aborted) return;
    const attempt = ++latest;
    clearTimeout(timer);
    const [result] = await Promise.allSettled([load()]);
    if (attempt !== latest || signal.aborted) return;
    timer = setTimeout(() => document.hidden || refresh(), interval);
    if (result.status === "fulfilled") {
      update(alert);
      update(body, render(result.value));
    } else {
      update(alert, problem(result.reason));
      body.querySelector(".loading")?.remove();
    }
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  refresh();
  return refresh;
}

/** A Pager tracks the current page of a list. */
export class Pager {
  static size = 50;
  /** @type {string[]} */
  tokens = [];

  query() {
    const token = this.tokens.at(-1);
    return { $top: String(Pager.size), ...(token && { $skipToken: token }) };
  }

  /**
   * @param {Counted<unknown>} page
   * @param {() => void} refresh
   */
  controls(page, refresh) {
    const before = this.tokens;
    const next = nextToken(page);
    const first = before.length * Pager.size;
    /**
     * @param {string} label
     * @param {string[] | false} tokens
     */
    const step = (label, tokens) => h("button", {
      // A disabled button would lose the focus.
      "aria-disabled": String(!tokens),
      onclick: () => {
        this.tokens = tokens || before;
        refresh();
      },
    }, label);
    const [from, to, total] = [first + 1, first + page.value.length, page.total].map((n) => n.toLocaleString("en"));
    return (first > 0 || next) && h("nav", { class: "pager", "aria-label": "Pages" },
      h("span", { class: "muted" }, page.value.length ? `${from}–${to} of ${total}` : ""),
      step("Previous", first > 0 && before.slice(0, -1)),
      step("Next", next !== "" && [...before, next]));
  }
}
