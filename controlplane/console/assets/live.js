// Keeping a page in step with the API.

import { nextToken } from "./api.js";
import { h, update } from "./dom.js";
import { problem } from "./widgets.js";

/**
 * A Visit is one stay on a page. Its signal ends it.
 * @typedef {{root: HTMLElement, me: Caller, signal: AbortSignal}} Visit
 */

/**
 * Shows what load returns, and again after each interval while the tab can be seen.
 * After a failure the last data stay. The function that it returns loads at once.
 * @template T
 * @param {Visit} visit
 * @param {() => Promise<T>} load
 * @param {(data: T) => import("./dom.js").Child} render
 */
export function live({ root, signal }, load, render, interval = 2000) {
  const alert = h("div");
  const body = h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"));
  root.append(alert, body);
  let latest = 0;
  let timer = 0;
  async function refresh() {
    if (signal.aborted) return;
    const turn = ++latest;
    clearTimeout(timer);
    const [result] = await Promise.allSettled([load()]);
    if (turn !== latest || signal.aborted) return;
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

/** A Pager is a place in a list. */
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
