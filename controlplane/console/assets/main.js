// This module draws the header, and routes each address to its page.

import { annotatedServices, system } from "./admin.js";
import { get, provider } from "./api.js";
import { chooseTemplate, createWorkspace } from "./create.js";
import { workloadPage } from "./detail.js";
import { byID, h, update } from "./dom.js";
import { allWorkloads, myWorkspaces } from "./lists.js";
import { avatar, empty, heading, icon, problem } from "./widgets.js";

/** @type {{path: RegExp, show: (context: import("./live.js").PageContext, ...parts: string[]) => unknown}[]} */
const routes = [
  { path: /^$/, show: myWorkspaces },
  { path: /^workloads\/([-\w]+)\/([-.\w]+)$/, show: workloadPage },
  { path: /^new$/, show: chooseTemplate },
  { path: /^new\/([-\w]+)\/([-\w]+)\/([-\w]+)$/, show: createWorkspace },
  { path: /^all$/, show: allWorkloads },
  { path: /^system$/, show: system },
  { path: /^services$/, show: annotatedServices },
];

const tabs = [["", "Workspaces"], ["new", "Templates"]];
const adminTabs = [["all", "All workloads"], ["system", "System"], ["services", "Services"]];

const page = byID("page");
const root = document.documentElement;
let currentPage = new AbortController();

function switchTheme() {
  const [preferred, other] = matchMedia("(prefers-color-scheme: dark)").matches ? ["dark", "light"] : ["light", "dark"];
  root.dataset.theme = (root.dataset.theme || preferred) === preferred ? other : "";
  localStorage.setItem("theme", root.dataset.theme);
}

/**
 * @param {Caller} me
 * @param {string} current
 */
function header(me, current) {
  return h("div", {},
    h("button", { class: "skip", onclick: () => page.focus() }, "Skip to the page"),
    h("a", { class: "brand", href: "#/" }, h("img", { src: "/console/logo.svg", alt: "" }), "Warren"),
    h("nav", { "aria-label": "Main" }, [...tabs, ...(me.admin ? adminTabs : [])].map(([path, label]) =>
      h("a", { href: `#/${path}`, "aria-current": path === current && "page" }, label))),
    h("button", { class: "quiet", "aria-label": "Switch between light and dark", onclick: switchTheme }, icon("sun")),
    h("span", { class: "title" }, avatar(me.user), me.user),
    h("form", { method: "post", action: "/auth/logout" }, h("button", {}, "Sign out")));
}

/** @param {Caller} me */
async function navigate(me) {
  currentPage.abort();
  currentPage = new AbortController();
  document.querySelector("dialog")?.close();
  const path = location.hash.replace(/^#\/?/, "");
  const context = { root: h("div", { class: "stack" }), me, signal: currentPage.signal };
  update(byID("top"), header(me, path.split("/")[0].replace("workloads", "")));
  page.replaceChildren(context.root);
  const route = routes.find((r) => r.path.test(path));
  try {
    if (route) await route.show(context, ...(route.path.exec(path) ?? []).slice(1));
    else context.root.append(heading("No such page", ""), empty("Nothing is at this address", h("a", { href: "#/" }, "Go to your workspaces")));
  } catch (error) {
    context.root.append(problem(error));
  }
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
try {
  /** @type {Caller} */
  const me = await get(`${provider}/me`);
  addEventListener("hashchange", () => {
    scrollTo(0, 0);
    page.focus({ preventScroll: true });
    navigate(me);
  });
  navigate(me);
} catch (error) {
  page.append(problem(error), h("button", { onclick: () => location.reload() }, "Try again"));
}
